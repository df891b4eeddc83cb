"""What `slo` does where the worker has a reflex: the shards stay spread while cores sleep."""

import math
from collections import deque
from dataclasses import replace

from flowshift.controller.messages import counted
from flowshift.controller.policies.base import Decision, PolicySettings, Slo, deal_shards
from flowshift.controller.policies.caps import FILL, MIN_CAP, CapEstimator, caps_for, limit_for
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.slo import Situation, SloPolicy
from flowshift.controller.policies.verdicts import SloWatch
from flowshift.controller.units import MICROSECOND, MILLISECOND, format_duration
from flowshift.v1.plan_pb2 import Plan, Reflex
from flowshift.v1.telemetry_pb2 import Telemetry

# Fuller cores would often wake the others for nothing.
MOST_UTILISATION = 0.9
LEAST_UTILISATION = 0.01
SELDOM = 99.9
# A change smaller than this is not worth a plan.
UTILISATION_STEP = 0.03
# The sleepers are woken at this share of an SLO. The rest is for waking and for the backlog.
SHARE_OF_SLO = 1 / 4
SHORTEST_DELAY_NS = 30 * MICROSECOND
LONGEST_DELAY_NS = MILLISECOND
LASTING_STRAIN_NS = 10 * MILLISECOND
# A layout that is this much less even than static RSS would fail sooner in a surge.
LOPSIDED = 1.15
# Below this many packets, a tick says little of how the load divides.
FEWEST_PACKETS = 5000
# Behind a single queue, a packet this cheap costs less to run than to pass to another core.
CHEAPEST_WORTH_SPREADING_NS = 60
# After a miss that the reflex may have caused, all cores stay awake for this many long periods.
CAUTIOUS_PERIODS = 30


class ReflexPolicy(SloPolicy):
    """The worker follows the load by itself. This sets its bounds, and repairs a skew."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        # The reflex wakes more cores for a burst, so the caps need no margin for one.
        self._caps = CapEstimator(settings, allows_for_bursts=False)
        most = settings.max_utilisation or min(limit_for(settings), MOST_UTILISATION)
        self._reflex = Reflex(
            cores=settings.min_cores,
            utilisation=max(most, LEAST_UTILISATION),
            input_delay_ns=_delay_for(settings, with_priority=True),
            regular_delay_ns=_delay_for(settings, with_priority=False),
        )
        # Chance alone should seldom build the backlog that wakes the sleepers.
        seldom = Slo(self._reflex.regular_delay_ns, SELDOM)
        self._quiet_settings = replace(settings, regular_slo=seldom)
        self._loads: deque[tuple[int, float]] = deque()
        self._has_moved = False
        self._strained_since_ns: int | None = None
        self._waking_misses = WakingMisses(settings)

    def initial_plan(self) -> Plan:
        plan = deal_shards(self.settings.shards, self.settings.cores)
        plan.reflex.CopyFrom(self._reflex)
        return plan

    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        now, worst = self._observe(telemetry, placement, tick)
        moves = self._place(now, telemetry, worst)
        because = self._size(now, telemetry)
        if not moves and telemetry.plan.reflex == self._reflex:
            return None
        plan = moves.plan if moves else placement.to_plan()
        plan.reflex.CopyFrom(self._reflex)
        sentences = [moves.reason] if moves else []
        if because or not moves:
            cores = counted(self._reflex.cores, "core")
            sentences.append(f"{because or 'The reflex is on'}: keeping at least {cores} awake.")
        return Decision(plan, " ".join(sentences))

    def _place(self, now: Situation, telemetry: Telemetry, worst: float) -> Decision | None:
        if self._fits_one_core(now, telemetry):
            if now.placement.cores == 1:
                return None
            cost = format_duration(self._caps.service.mean_ns)
            because = (
                f"A packet takes only {cost}, so passing it from the single receive queue to "
                "another core costs more than it saves"
            )
            return self._adopt(now, now.placement.dealt(1), because)
        if decision := self._restore_spread(now, telemetry, worst):
            self._has_moved = False
            return decision
        if not self._has_lasted(now, worst):
            return None
        self._feedback.disturb(now.now_ns)
        decision = self._repair(now)
        if decision and decision.plan != now.placement.to_plan():
            self._has_moved = True
        return decision

    def _has_lasted(self, now: Situation, worst: float) -> bool:
        """Whether some core has been over its cap for long enough. Moves hold packets up, so they
        only add to a surge that is about to pass, or that no layout can carry."""
        if worst <= 1:
            self._strained_since_ns = None
            return False
        since_ns = self._strained_since_ns = self._strained_since_ns or now.now_ns
        fits = now.demand.total <= self.settings.cores * now.caps.working * now.fill
        return now.now_ns - since_ns >= (LASTING_STRAIN_NS if fits else self.settings.short_ns)

    def _fits_one_core(self, now: Situation, telemetry: Telemetry) -> bool:
        """Whether the core that reads the only queue should run every packet itself.

        The test is looser once that is so, or noise would move every shard back and forth.
        """
        slack = 1.5 if now.placement.cores == 1 else 1
        return (
            len(telemetry.queues) == 1
            and self._reflex.cores == 1
            and 0 < self._caps.service.mean_ns < CHEAPEST_WORTH_SPREADING_NS * slack
            and now.demand.total < now.caps.working * slack / 1.5
        )

    def _restore_spread(self, now: Situation, telemetry: Telemetry, own: float) -> Decision | None:
        """Spreads the shards evenly again once a skew has gone, to be ready for a surge."""
        cores = self.settings.cores
        dealt = now.placement.dealt(cores)
        if now.placement == dealt or not telemetry.settled:
            return None
        even = self._worst(now, dealt)
        is_measured = self._forecast.packets >= FEWEST_PACKETS
        if self._has_moved and even <= min(own, now.fill):
            because = "The skew in the load has gone, so the shards can be spread evenly again"
        elif len(now.placement.workers) < cores and even <= now.fill:
            because = "The reflex needs shards on every core"
        elif is_measured and even * LOPSIDED < own:
            because = (
                f"The busiest core has {own / even:.1f} times the load that it would have with "
                "evenly spread shards"
            )
        else:
            return None
        return self._adopt(now, dealt, because)

    def _size(self, now: Situation, telemetry: Telemetry) -> str | None:
        """Sets the bounds of the reflex, and says why if it changes them. The worker adds cores for
        a rise by itself, so only one that lasts a long period raises the least number."""
        reflex = self._reflex
        before = reflex.cores, reflex.utilisation
        if abs((utilisation := self._utilisation(now)) - reflex.utilisation) >= UTILISATION_STEP:
            reflex.utilisation = utilisation
        # However heavy one core's shards are, they keep only one thread busy.
        loads = now.placement.utilisation(now.demand, self.settings.cores)
        load = float(loads.clip(max=reflex.utilisation).sum())
        lasting = math.ceil(round(self._lasting_load(now.now_ns, load) / reflex.utilisation, 6))
        enough = math.ceil(load / (reflex.utilisation * FILL))
        miss = self._waking_misses.update(telemetry, is_overloaded=load >= self._capacity())
        cores = self.settings.cores if miss else min(max(reflex.cores, lasting), enough)
        reflex.cores = min(max(cores, self.settings.min_cores), self.settings.cores)
        if (reflex.cores, reflex.utilisation) == before:
            return None
        if miss:
            return f"While the reflex was waking cores, {miss}"
        why = self._why_capped(now, reflex.utilisation)
        if reflex.utilisation == MOST_UTILISATION and not self.settings.max_utilisation:
            why = f"the reflex lets a core be {MOST_UTILISATION:.0%} busy"
        return f"The load is {now.demand.total:.2f} cores, and {why}"

    def _capacity(self) -> float:
        """A little less, since the load that it is compared with is clipped to it."""
        return 0.99 * self.settings.cores * self._reflex.utilisation

    def _utilisation(self, now: Situation) -> float:
        quiet = caps_for(self._quiet_settings, self._caps.service).working
        most = self.settings.max_utilisation or MOST_UTILISATION
        cap = min(now.caps.working, max(quiet, MIN_CAP), most)
        if urgent := float(now.demand.fixed.sum()):
            cap = min(cap, now.caps.priority * now.demand.total / urgent)
        return max(round(cap, 2), LEAST_UTILISATION)

    def _lasting_load(self, now_ns: int, load: float) -> float:
        """The lowest of the last long period."""
        began_ns = now_ns - self.settings.long_ns
        self._loads.append((now_ns, load))
        while len(self._loads) > 1 and self._loads[1][0] <= began_ns:
            self._loads.popleft()
        return min(each for _, each in self._loads) if self._loads[0][0] <= began_ns else 0.0


class WakingMisses:
    """Finds the SLOs that are too tight for the time that a core takes to wake."""

    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._watch = SloWatch()
        self._recruitments: int | None = None
        self._miss: str | None = None
        self._until_ns = 0
        self._was_overloaded = False

    def update(self, telemetry: Telemetry, *, is_overloaded: bool) -> str | None:
        """The miss for which all cores are to stay awake now, if any."""
        now_ns, recruitments = telemetry.time_ns, telemetry.totals.reflex.recruitments
        if self._recruitments is None:
            self._recruitments = recruitments
        if now_ns >= self._until_ns:
            self._miss = None
        self._was_overloaded |= is_overloaded
        if verdicts := self._watch.close_window(self._settings, telemetry):
            has_recruited, self._recruitments = recruitments > self._recruitments, recruitments
            miss = next((str(verdict) for verdict in verdicts if not verdict.is_met), None)
            was_overloaded, self._was_overloaded = self._was_overloaded, False
            if miss and has_recruited and not was_overloaded and now_ns >= self._until_ns:
                self._miss = miss
                self._until_ns = now_ns + CAUTIOUS_PERIODS * self._settings.long_ns
            elif miss:
                # A miss on all cores shows that sleeping was not the cause.
                self._miss = None
        return self._miss


def _delay_for(settings: PolicySettings, *, with_priority: bool) -> int:
    slos = settings.slos(priority=False) + settings.slos(priority=True) * with_priority
    shares = (int(slo.latency_ns * SHARE_OF_SLO) for slo in slos)
    return max(min([LONGEST_DELAY_NS, *shares]), SHORTEST_DELAY_NS)
