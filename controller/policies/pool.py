"""What `slo` does where every thread is always at hand, so that there are no cores to size."""

from flowshift.controller.policies.balance import BalancePolicy
from flowshift.controller.policies.base import Decision, PolicySettings
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.guarantees import GuaranteePlanner
from flowshift.controller.policies.placement import Placement
from flowshift.v1.telemetry_pb2 import Telemetry


class PoolPolicy(BalancePolicy):
    """Balances the planned cores, and under Hermes sets the chains' guarantees."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._planner = GuaranteePlanner(settings)
        self._guarantees: list[int] = []

    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        self._guarantees = self._planner.update(telemetry)
        return super().answer(telemetry, placement, tick) if self.settings.cores > 1 else None

    def take_guarantees(self) -> list[int]:
        guarantees, self._guarantees = self._guarantees, []
        return guarantees
