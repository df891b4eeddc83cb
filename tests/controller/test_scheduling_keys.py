"""From `polling`, `rx` and `scheduler` to the worker's message and the policies' settings."""

import pytest
from ruamel.yaml import YAML

from flowshift.controller.config import Config
from flowshift.controller.config.changes import needing_restart
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.message import to_message
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.config.scheduling_rules import scheduling_problems
from flowshift.controller.layout import Claim
from flowshift.controller.run import config_in_force, policy_for
from flowshift.controller.status import build_status
from flowshift.v1.config_pb2 import Scheduling
from flowshift.v1.worker_pb2 import Description

METRONOME = "polling: {mode: metronome}"
PORTS = "ports: [{name: a, type: tap, device: a}, {name: b, type: tap, device: b, queue_size: 64}]"


def data_of(*lines):
    base = {"worker": {"cores": 8}, "chains": [{"name": "a", "functions": []}]}
    return base | (YAML(typ="safe").load("\n".join(lines)) or {})


def config_of(*lines):
    return Config.model_validate(data_of(*lines))


def slo(latency, name="regular"):
    return f"classes: {{{name}: {{slo: {{latency: {latency}}}}}}}"


@pytest.mark.parametrize(
    ("text", "message", "planned", "width"),
    [
        ("scheduler: {mode: inline, discipline: dfcfs}", None, 8, 1),
        ("scheduler: {placement: nodes}", {"placement": "CPU_PLACEMENT_NODES"}, 8, 1),
        ("scheduler: {discipline: cfcfs}", {"shared": {"threads": 8}}, 1, 8),
        ("scheduler: {discipline: stealing}", {"stealing": {}}, 8, 1),
        (
            "rx: {mode: shared, threads: 4, ordering: none}",
            {"shared": {"threads": 4, "unordered": True}},
            2,
            4,
        ),
        (
            "scheduler: {mode: dispatcher, dispatchers: 2, discipline: cfcfs}",
            {"dispatcher": {"dispatchers": 2, "discipline": "DISCIPLINE_CFCFS"}},
            2,
            4,
        ),
        (
            "scheduler: {mode: hermes, variant: semi_direct, interval: 50us}",
            {"hermes": {"dispatchers": 1, "variant": "VARIANT_SEMI_DIRECT", "interval_ns": 50_000}},
            1,
            8,
        ),
        (
            "polling: {mode: metronome, target_vacation: 10us, threads_per_queue: 3}",
            {
                "metronome": {
                    "target_vacation_ns": 10_000,
                    "long_sleep_ns": 500_000,
                    "threads_per_queue": 3,
                }
            },
            8,
            1,
        ),
    ],
)
def test_each_mode(text, message, planned, width):
    config = config_of(text)
    sent, settings = to_message(config), policy_settings(config, 0)
    assert not list(scheduling_problems(config))
    assert sent.HasField("scheduling") == (message is not None)
    assert sent.scheduling == Scheduling(**message or {})
    assert (sent.cores, settings.cores, settings.layout.width) == (8, planned, width)


@pytest.mark.parametrize(
    ("lines", "live", "vacation_ns"),
    [
        ([METRONOME], False, 275_268),
        ([METRONOME, PORTS], False, 275_268),
        ([METRONOME, PORTS], True, 2150),
        ([METRONOME, slo("200us", "priority")], False, 50_000),
        ([METRONOME, slo("200us"), "worker: {reframer: {timeout: 40us}}"], False, 40_000),
        ([METRONOME, f"chains: [{{name: a, functions: [], {slo('80us')}}}]"], False, 20_000),
        (["polling: {mode: metronome, threads_per_queue: 4}", slo("200us")], False, 25_000),
        (["polling: {mode: metronome, peak_rate: 1kpps, target_vacation: auto}"], False, 10**7),
        (["polling: {mode: metronome, long_sleep: 30us}"], False, 30_000),
    ],
)
def test_the_automatic_vacation(lines, live, vacation_ns):
    metronome = to_message(config_of(*lines), live=live).scheduling.metronome
    assert metronome.target_vacation_ns == vacation_ns
    assert metronome.may_poll


def test_too_short_a_vacation_means_busy_polling():
    assert not to_message(config_of(METRONOME, slo("3us"))).HasField("scheduling")


def test_a_chains_cores():
    chains = "chains: [{name: a, functions: [], cores: {guaranteed: 1, max: 4}}, "
    config = config_of("scheduler: {mode: hermes}", chains + "{name: b, functions: []}]")
    sent = [(chain.guaranteed_cores, chain.max_cores) for chain in to_message(config).chains]
    assert sent == [(1, 4), (0, 0)]
    assert policy_settings(config, 0).layout.claims == (Claim("a", 1, 4), Claim("b", 0, 7))
    assert not list(needing_restart(config_of("scheduler: {mode: hermes}"), config))
    assert to_message(config.unscheduled()).chains[0].max_cores == 0
    assert not list(scheduling_problems(config.unscheduled()))


@pytest.mark.parametrize("text", [METRONOME, "rx: {mode: shared}", "scheduler: {placement: cores}"])
def test_a_change_of_mode_needs_a_restart(text):
    (problem,) = needing_restart(config_of(), config_of(text))
    assert problem.key == text.partition(":")[0]


def test_an_slo_may_change_unless_it_shortens_the_vacation():
    loose, tight = (config_of(METRONOME, slo(each)) for each in ("400us", "200us"))
    assert not list(needing_restart(tight, loose))
    (problem,) = needing_restart(loose, tight)
    assert "needs a vacation of 50us" in problem.cause


def test_a_running_workers_own_size_counts():
    """The file says 8 cores, but the worker was started with 4."""
    data = data_of("scheduler: {mode: dispatcher, dispatchers: 2}")
    worker = Description(
        settings=KeptFile(data, Config.model_validate(data), has_ports=True).text(),
        telemetry={
            "interval_ns": 1000,
            "cores": [{"busy_ns": 1500}, {"busy_ns": 500}],
            "shards": [{}] * 4,
            "totals": {"scheduling": {"threads": 4, "steals": 7}},
        },
    )
    settings = policy_for(config_in_force(worker, config_of()), worker.telemetry, 0).settings
    assert (settings.cores, settings.layout.width) == (2, 2)
    status = build_status("here", worker)
    assert [core["busy"] for core in status["cores"]] == [0.75, 0.25]
    assert (status["scheduling"]["mode"], status["scheduling"]["steals"]) == ("dispatcher", 7)
