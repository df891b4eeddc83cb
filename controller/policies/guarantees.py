"""Under Hermes: the cores that each chain may take from the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from flowshift.controller.layout import Claim
from flowshift.controller.policies.base import PolicySettings
from flowshift.controller.policies.caps import FILL, MIN_CAP, Service, caps_for
from flowshift.v1.telemetry_pb2 import Telemetry


class GuaranteePlanner:
    """Sizes each chain, as one G/G/N server, for its mean load over a long period."""

    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._claims = settings.layout.claims
        self._busy_ns = [0] * len(self._claims)
        self._elapsed_ns = 0
        self._sent: Counter[str] | None = None

    def update(self, telemetry: Telemetry) -> list[int]:
        """By chain; empty for no change."""
        load = telemetry.scheduling
        if not self._claims or len(load.chain_busy_ns) != len(self._claims):
            return []
        if self._sent is None:
            # Totals run from the worker's start, which may lie long before this policy's.
            self._sent = _sent_by_chain(telemetry)
            return []
        self._busy_ns = [a + b for a, b in zip(self._busy_ns, load.chain_busy_ns, strict=True)]
        self._elapsed_ns += telemetry.interval_ns
        if self._elapsed_ns < self._settings.long_ns:
            return []

        sent = _sent_by_chain(telemetry)
        packets = sent - self._sent
        needs = []
        for claim, busy_ns in zip(self._claims, self._busy_ns, strict=True):
            count = packets[claim.chain]
            mean_ns = busy_ns / count if count else telemetry.service_mean_ns
            service = Service(mean_ns, telemetry.service_cv2, max(telemetry.arrival_cv2, 1))
            needs.append(self._need(claim, busy_ns / self._elapsed_ns, service))
        self._busy_ns, self._elapsed_ns, self._sent = [0] * len(needs), 0, sent
        guarantees = _shared_out(self._settings.layout.lendable, self._claims, needs)
        return [] if guarantees == list(load.guarantees) else guarantees

    def _need(self, claim: Claim, load: float, service: Service) -> int:
        own = replace(
            self._settings,
            priority_slo=self._settings.slo_of(claim.chain, priority=True),
            regular_slo=self._settings.slo_of(claim.chain, priority=False),
            chain_slos={},
        )

        def capacity(cores: int) -> float:
            return cores and cores * FILL * max(caps_for(own, service, cores).working, MIN_CAP)

        enough = (cores for cores in range(claim.least, claim.most) if load <= capacity(cores))
        return next(enough, claim.most)


def _sent_by_chain(telemetry: Telemetry) -> Counter[str]:
    sent = Counter[str]()
    for each in telemetry.totals.latencies:
        sent[each.chain] += sum(each.histogram.counts)
    return sent


def _shared_out(cores: int, claims: Sequence[Claim], needs: Sequence[int]) -> list[int]:
    """Beyond the configured guarantees, each core goes to the chain furthest from its need."""
    given = [claim.least for claim in claims]
    for _ in range(cores - sum(given)):
        if wanting := [chain for chain, need in enumerate(needs) if given[chain] < need]:
            given[min(wanting, key=lambda chain: given[chain] / needs[chain])] += 1
    return given
