"""The baseline: a fixed spread by hash, as receive-side scaling gives."""

from flowshift.controller.policies.base import Policy, deal_shards
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry


class RssPolicy(Policy):
    """Deals the shards over all cores and never moves one."""

    def initial_plan(self) -> Plan:
        return deal_shards(self.settings.shards, self.settings.cores)

    def decide(self, telemetry: Telemetry) -> None:
        return None
