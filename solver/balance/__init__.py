"""The balance model: even loads on a fixed set of cores, with no SLO and no offloading."""

from flowshift.solver.balance.model import Balance, solve_balance

__all__ = ["Balance", "solve_balance"]
