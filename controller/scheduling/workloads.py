"""What a packet costs in each part of the comparison."""

from dataclasses import dataclass

from flowshift.controller.config.schema import Function
from flowshift.controller.units import MICROSECOND, format_duration


@dataclass(frozen=True)
class Workload:
    cost_ns: int
    #: One packet in `long_one_in` takes this long instead.
    long_cost_ns: int = 0
    long_one_in: int = 0

    @property
    def name(self) -> str:
        costs = filter(None, (self.cost_ns, self.long_cost_ns))
        return "-".join(map(format_duration, costs))

    @property
    def mean_ns(self) -> float:
        share = 1 / self.long_one_in if self.long_one_in else 0
        return self.cost_ns * (1 - share) + self.long_cost_ns * share

    @property
    def description(self) -> str:
        cost = format_duration(self.cost_ns)
        if not self.long_one_in:
            return f"constant {cost}"
        return f"{cost}, but {format_duration(self.long_cost_ns)} for 1 in {self.long_one_in}"

    def function(self) -> Function:
        arguments = {"cost": f"{self.cost_ns}ns"}
        if self.long_one_in:
            arguments["long_cost"] = f"{self.long_cost_ns}ns"
            arguments["long_one_in"] = str(self.long_one_in)
        return Function.model_validate({"synthetic": arguments})


#: The thesis's network stack costs 2 us a packet and ours far less, so "short" goes lower here.
SHORT = (Workload(100), Workload(MICROSECOND))
LONG = (Workload(10 * MICROSECOND), Workload(100 * MICROSECOND))
BIMODAL = (Workload(500, 500 * MICROSECOND, 200), Workload(MICROSECOND, 100 * MICROSECOND, 2))
