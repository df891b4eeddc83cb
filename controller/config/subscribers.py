"""Rules for chains with `shard_key: subscriber` that the worker cannot check."""

from collections.abc import Iterator
from contextlib import suppress

from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Chain, Config
from flowshift.controller.units import parse_count

#: The buffers that a replay, or DPDK's virtual devices, can spare for queues.
_SPARE_BUFFERS = 16_384


def has_subscribers(config: Config) -> bool:
    return any(chain.shard_key == "subscriber" for chain in config.chains)


def replay_warnings(config: Config, *, paced: bool, simulated: bool) -> Iterator[str]:
    if not paced and any(_qos_buffers(config)):
        yield (
            "qos shapes traffic in real time, so it drops many packets at `--rate max`; try "
            "`--rate 1x`"
        )
    if not simulated and sum(_qos_buffers(config)) > _SPARE_BUFFERS:
        yield (
            f"a replay can spare {_SPARE_BUFFERS:,} buffers for qos, and stalls if qos holds "
            "more; lower qos's 'buffers'"
        )


def subscriber_warnings(config: Config) -> Iterator[Problem]:
    kinds = {port.type for port in config.ports}
    if (
        "pci" not in kinds
        and kinds & {"vdev", "memif"}
        and sum(_qos_buffers(config)) > _SPARE_BUFFERS
    ):
        cause = f"DPDK's virtual devices can spare {_SPARE_BUFFERS:,} buffers for qos"
        yield Problem(f"{cause}, and stall if qos holds more; lower qos's 'buffers'", ("ports",))


def _qos_buffers(config: Config) -> Iterator[int]:
    for chain in config.chains:
        for function in chain.functions:
            if function.type == "qos":
                count = None
                with suppress(ValueError):  # The worker reports a bad number.
                    count = parse_count(str(function.arguments.get("buffers")))
                yield _SPARE_BUFFERS if count is None else count


def subscriber_problems(config: Config) -> Iterator[Problem]:
    earlier: list[Chain] = []
    for index, chain in enumerate(config.chains):
        if chain.shard_key == "subscriber":
            if cause := _objection(config, chain, earlier):
                yield Problem(cause, ("chains", index, "shard_key"))
            earlier.append(chain)


def _objection(config: Config, chain: Chain, earlier: list[Chain]) -> str | None:
    if config.is_routed:
        return (
            "needs ports without an 'address', since subscribers are served only on a wire, not "
            "on a routed hop"
        )
    if len(config.ports) > 1 and not chain.ports:
        access, network = (port.name for port in config.ports[:2])
        return (
            "needs the chain's 'ports', with the one that faces the subscribers first, "
            f"as in 'ports: [{access}, {network}]'"
        )
    for other in earlier:
        if not (chain.ports and other.ports) or set(chain.ports) & set(other.ports):
            return f"'{other.name}' takes the subscribers of this port already"
    return None
