"""A replay through several simulated hosts, under the real policies and the real planner."""

import struct
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from flowshift.controller import programs
from flowshift.controller.cluster.map import Report
from flowshift.controller.cluster.planner import ClusterPlanner
from flowshift.controller.config import Config
from flowshift.controller.config.cluster_keys import Cluster
from flowshift.controller.config.message import to_message
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.policies import Policy, PolicySettings, make_policy
from flowshift.controller.policies.verdicts import judge
from flowshift.controller.process import ChildProcess
from flowshift.controller.replay import SIMULATED_SOLVER_WORK, Replay, worker_arguments
from flowshift.controller.run import failure_in
from flowshift.controller.units import MICROSECOND, SECOND
from flowshift.v1.simulation_pb2 import SimulationState, SimulationStep
from flowshift.v1.telemetry_pb2 import Telemetry, Totals

_SIZE = struct.Struct("<I")


def simulate_cluster(config: Config, replay: Replay, hosts: int) -> dict[str, Any]:
    """The report. The traffic begins once the cluster has formed."""
    config = config.model_copy(update={"ports": (), "cluster": config.cluster or Cluster()})
    settings = replace(policy_settings(config, replay.seed), solver_work=SIMULATED_SOLVER_WORK)
    policies = [make_policy(config.control.policy, settings) for _ in range(hosts)]
    planner = ClusterPlanner(config, replay.seed, lambda *_event: None)
    first = SimulationStep(hosts=hosts, tick_ns=settings.short_ns)
    first.configure.config.CopyFrom(to_message(config, replay.seed))
    first.configure.config.discard_logs = True
    policies[0].constrain(first.configure.config)
    first.configure.plan.CopyFrom(policies[0].initial_plan())

    timeline: list[int] = []
    with _Simulator(replay) as simulator:
        state, answered = simulator.run(first), [0] * hosts
        has_traffic, moves_before = False, 0
        while not state.is_finished:
            step = _answer(state, policies, answered)
            # The clock stands still until traffic begins, or the planner would see an idle period.
            now_ns = len(timeline) * settings.short_ns
            for number, host in enumerate(state.hosts):
                planner.observe(str(number), host.telemetry)
            reports = {
                str(number): Report(str(number), host.status, now_ns)
                for number, host in enumerate(state.hosts)
            }
            if planner.decide(now_ns, reports):
                step.map.CopyFrom(planner.map.message())
            elif not has_traffic and planner.is_at_rest(reports):
                has_traffic, moves_before = True, planner.moves
            step.has_traffic = has_traffic
            if has_traffic:
                timeline.append(planner.hosts_in_use)
            state = simulator.run(step)
    if failure := failure_in(state):
        raise failure
    return _report(state, settings, timeline, planner.moves - moves_before)


def _answer(state: SimulationState, policies: list[Policy], answered: list[int]) -> SimulationStep:
    step = SimulationStep()
    for number, (host, policy) in enumerate(zip(state.hosts, policies, strict=True)):
        tick = host.telemetry
        if tick.tick == answered[number]:
            continue
        answer = step.answers[number]
        answer.tick = answered[number] = tick.tick
        if tick.state == Telemetry.STATE_RUNNING and (decision := policy.decide(tick)):
            answer.plan.CopyFrom(decision.plan)
    return step


class _Simulator(ChildProcess):
    """`flowshift-worker replay --hosts`, which reads steps and answers each with its state."""

    def __init__(self, replay: Replay) -> None:
        program = str(programs.locate(programs.WORKER))
        command = [program, "replay", "--hosts", *worker_arguments(replay)]
        with ExitStack() as cleanup:
            self._spawn(cleanup, command, piped=True, inputs=frozenset())
            cleanup.callback(self._finish)
            self._cleanup = cleanup.pop_all()

    def run(self, step: SimulationStep) -> SimulationState:
        steps, states = self._process.stdin, self._process.stdout
        assert steps
        assert states
        with suppress(BrokenPipeError):
            steps.write(_SIZE.pack(step.ByteSize()) + step.SerializeToString())
            steps.flush()
        if head := states.read(_SIZE.size):
            return SimulationState.FromString(states.read(*_SIZE.unpack(head)))
        self._finish()
        raise self._failure()

    def _finish(self) -> None:
        """Lets the simulator close its files and exit, after Ctrl-C too."""
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdout.close()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()

    def _failure(self) -> FlowshiftError:
        return programs.failure("the simulator", self._process.wait(), self._read_stderr())


def _report(
    state: SimulationState, settings: PolicySettings, timeline: list[int], moves: int
) -> dict[str, Any]:
    totals = [host.telemetry.totals for host in state.hosts]
    dropped = sum((Counter(dict(each.dropped)) for each in totals), Counter[str]())
    tick_s = settings.short_ns / SECOND
    return {
        "version": 1,
        "simulated": True,
        "duration_s": len(timeline) * tick_s,
        "packets": {
            "in": state.packets_in,
            "out": state.packets_out,
            "redirected": sum(each.redirected_packets for each in totals),
            "dropped": dict(sorted(dropped.items())),
        },
        "reordered": sum(each.reordered for each in totals),
        "moves_between_hosts": moves,
        "host_seconds": sum(timeline) * tick_s,
        "hosts_in_use": [
            {"time_s": tick * tick_s, "hosts": hosts}
            for tick, hosts in enumerate(timeline)
            if tick == 0 or hosts != timeline[tick - 1]
        ],
        "slos": [
            {
                "host": number,
                "chain": verdict.chain,
                "class": verdict.traffic_class,
                "met": verdict.is_met,
                "measured_us": verdict.measured_ns / MICROSECOND,
            }
            for number, each in enumerate(totals)
            for verdict in judge(settings, each, Totals())
            if verdict.latency.packets or verdict.lost
        ],
        "warnings": list(state.warnings),
    }
