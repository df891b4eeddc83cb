"""The traffic to plan for: from the command line, a profile, or a brief measurement."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flowshift.controller.config import Config
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.sizing.bench import LEAST_SIZE, MOST_DROPPED, MOST_FLOWS, Bench
from flowshift.controller.sizing.profile import BASE_SIZE, Profile

_DEFAULT_FLOWS = 10_000


@dataclass(frozen=True)
class Workload:
    """Everything about a load but its rate. Shares are of its CPU time."""

    service_ns: float
    service_cv2: float = 1.0
    flows: int = _DEFAULT_FLOWS
    size: float = BASE_SIZE
    priority_share: float = 0.0
    heaviest_flow: float = 0.0
    heaviest_is_priority: bool = False


@dataclass(frozen=True)
class Given:
    """What the user said about the traffic. It overrides any other source."""

    flows: int | None = None
    size: int | None = None
    priority_share: float | None = None
    heaviest_flow: float | None = None

    def over(self, workload: Workload) -> Workload:
        given = {name: value for name, value in vars(self).items() if value is not None}
        workload = replace(workload, **given)
        # No flow can be the heaviest and below the mean, or a priority flow larger than its class.
        heaviest = max(workload.heaviest_flow, 1 / workload.flows)
        is_priority = workload.priority_share == 1 or (
            workload.heaviest_is_priority and heaviest <= workload.priority_share
        )
        return replace(workload, heaviest_flow=heaviest, heaviest_is_priority=is_priority)


def from_service(service_ns: int, config: Config, given: Given) -> Workload:
    return given.over(Workload(service_ns, flows=min(_DEFAULT_FLOWS, config.worker.max_flows)))


def from_profile(
    profile: Profile, config: Config, given: Given, note: Callable[[str], None]
) -> Workload:
    workload = given.over(Workload(**profile.traces.model_dump()))
    for name in profile.changed_chains(config.chains):
        note(f"the profile measured a chain '{name}' that this configuration lacks or has changed")
    if others := [chain.name for chain in config.chains if chain.name not in profile.chains]:
        note(f"the profile leaves out these chains: {', '.join(others)}")
    most = max([profile.traces.flows, *(point.flows for point in profile.generated.points)])
    if workload.flows > most:
        note(f"the profile ends at {most:,} flows; more may cost more")
    return replace(workload, service_ns=profile.service_ns(workload.flows, workload.size))


def from_measurement(config: Config, given: Given, note: Callable[[str], None]) -> Workload:
    wanted = given.flows or min(_DEFAULT_FLOWS, config.worker.max_flows)
    flows = min(wanted, MOST_FLOWS, config.worker.max_flows)
    size = max(given.size or BASE_SIZE, LEAST_SIZE)
    reading = Bench(config, note).measure_generated(flows, size)
    if reading is None or reading.dropped_share > MOST_DROPPED:
        cause = reading.describe_drops() if reading else "none finished in time"
        raise FlowshiftError(
            f"generated packets do not show what the chains cost: {cause}\n"
            "give --service, or --profile with a file from `flowshift profile` on your own traces"
        )
    if reading.flows < wanted / 2 or not reading.warm:
        note(f"the cost was measured with only {reading.flows:,} flows open")
    if len(config.chains) > 1:
        note(f"the generated packets took these chains: {', '.join(sorted(reading.chains))}")
    return given.over(Workload(reading.service_ns, reading.service_cv2, flows))
