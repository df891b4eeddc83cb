"""The policies, by name. Each turns telemetry into plans."""

from flowshift.controller.policies.balance import BalancePolicy
from flowshift.controller.policies.base import Decision, Policy, PolicySettings, Slo
from flowshift.controller.policies.churn import ChurnPolicy
from flowshift.controller.policies.dyssect import DyssectPolicy
from flowshift.controller.policies.pool import PoolPolicy
from flowshift.controller.policies.reflex import ReflexPolicy
from flowshift.controller.policies.rss import RssPolicy
from flowshift.controller.policies.rss_plus_plus import RssPlusPlusPolicy
from flowshift.controller.policies.slo import SloPolicy

__all__ = ["POLICIES", "Decision", "Policy", "PolicySettings", "Slo", "make_policy"]

POLICIES: dict[str, type[Policy]] = {
    "slo": SloPolicy,
    "balance": BalancePolicy,
    "rss": RssPolicy,
    "rss++": RssPlusPlusPolicy,
    "dyssect": DyssectPolicy,
    "churn": ChurnPolicy,
}


def make_policy(name: str, settings: PolicySettings) -> Policy:
    if name not in POLICIES:
        raise ValueError(f"unknown policy {name!r}; choose from {', '.join(POLICIES)}")
    if name == "slo" and settings.layout.is_pool:
        return PoolPolicy(settings)
    # The reflex passes whole cores between threads, so it needs a shard for each.
    can_pass_cores = settings.layout.mode is None and 1 < settings.cores <= settings.shards
    if name == "slo" and settings.reflex and can_pass_cores:
        return ReflexPolicy(settings)
    return POLICIES[name](settings)
