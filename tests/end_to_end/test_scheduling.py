"""Every scheduling mode keeps order and flow state, and `check` refuses what cannot work."""

import json

import pytest

from flowshift.controller.config import ConfigError, load_config
from tests.support import bulk
from tests.support.command import CHURN, Flowshift, drops

PACKETS = 40_000
CLOCKS = {"real": (), "simulated": ("--simulate", "--rate", "1Mpps")}
STATEFUL = """\
chains:
  - name: edge
    functions:
      - nat: {inside: [10.0.0.0/8], addresses: [203.0.113.0/24]}
      - monitor
classes: {priority: {match: udp port 53}}
"""
CHAINS = "chains: [{name: a, functions: [monitor]}]"
METRONOME = "polling: {mode: metronome}"
SHARED = "rx: {mode: shared}"
HERMES = "scheduler: {mode: hermes}"


def mode(name, text, *, slow=False):
    marks = [pytest.mark.long] * slow
    return pytest.param(name.partition("-")[0], text, id=name, marks=marks)


def dispatcher(discipline):
    return f"scheduler: {{mode: dispatcher, dispatchers: 2, discipline: {discipline}}}"


def hermes(variant):
    return f"scheduler: {{mode: hermes, dispatchers: 2, variant: {variant}}}"


MODES = [
    mode("metronome", "polling: {mode: metronome, target_vacation: 100us}"),
    mode("shared", "rx: {mode: shared, threads: 2}"),
    mode("stealing", "scheduler: {discipline: stealing}"),
    mode("dispatcher-cfcfs", dispatcher("cfcfs")),
    mode("dispatcher-dfcfs", dispatcher("dfcfs"), slow=True),
    mode("dispatcher-stealing", dispatcher("stealing"), slow=True),
    mode("hermes-indirect", hermes("indirect")),
    mode("hermes-semi_direct", hermes("semi_direct"), slow=True),
    mode("hermes-priority", hermes("priority"), slow=True),
]


def records(path):
    return sorted(path.read_text().splitlines())


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A folder with the trace, and what one core makes of it on each clock."""
    with Flowshift(tmp_path_factory.mktemp("alone")) as flowshift:
        trace = flowshift.generate("--packets", PACKETS, "--flows", 500, "--zipf", 1, "--size", 64)
        bulk.make_timestamps_unique(trace)
        file = flowshift.write("alone.yaml", STATEFUL)
        for clock, options in CLOCKS.items():
            outputs = ("--out", f"{clock}.pcap", "--flows", f"{clock}.jsonl")
            flowshift.replay(file, trace, "--cores", 1, "--policy", "rss", *options, *outputs)
        return flowshift.folder


def frames(path):
    """In no particular order. Each has its timestamp, which is unique."""
    content = path.read_bytes()[24:]
    return sorted(content[at : at + 80] for at in range(0, len(content), 80))


@pytest.mark.parametrize("clock", ["real", pytest.param("simulated", marks=pytest.mark.long)])
@pytest.mark.parametrize(("name", "text"), MODES)
def test_churn_changes_no_packet_order_or_state(flowshift, alone, name, text, clock):
    file, trace = flowshift.write("mode.yaml", f"{STATEFUL}{text}"), alone / "generated.pcap"
    outputs = ("--out", "out.pcap", "--flows", "flows.jsonl")
    report = flowshift.replay(file, trace, *CHURN, *CLOCKS[clock], *outputs)

    assert report["scheduling"]["mode"] == name
    assert report["scheduling"]["threads"] == (8 if name == "metronome" else 4)
    assert report["packets"]["out"] == PACKETS
    assert not drops(report)
    assert report["reordered"] == 0
    assert report["moves"]["shard"] > 0
    assert not [each for each in report["warnings"] if "stays in force" in each]
    verdict = json.loads(flowshift.run("verify", trace, "out.pcap", "--json").stdout)
    assert (verdict["matched"], verdict["reordered"]) == (PACKETS, 0)
    assert frames(flowshift.folder / "out.pcap") == frames(alone / f"{clock}.pcap")
    assert records(flowshift.folder / "flows.jsonl") == records(alone / f"{clock}.jsonl")


def test_the_default_reports_no_scheduling(alone):
    assert json.loads((alone / "report.json").read_text())["scheduling"] is None


def test_without_ordering_the_reordered_ratio_is_reported_and_no_failure(flowshift, alone):
    work = "chains: [{name: a, functions: [synthetic: {cost: 2us, distribution: exponential}]}]"
    file = flowshift.write("c.yaml", f"{work}\nrx: {{mode: shared, ordering: none}}")
    options = ("--simulate", "--cores", 4, "--load", "1.5Mpps:20ms", "--json", "report.json")
    summary = flowshift.run("replay", file, alone / "generated.pcap", *options).stdout
    report = flowshift.report()
    ratio = report["scheduling"]["reordered_ratio"]
    assert 0 < ratio == pytest.approx(report["reordered"] / report["packets"]["out"], rel=1e-4)
    assert f"shared on 4 threads; {ratio:.2%} reordered" in summary


@pytest.mark.long
def test_slo_adds_a_group_when_one_is_full(flowshift):
    work = "chains: [{name: a, functions: [synthetic: {cost: 20us}]}]"
    mode = "rx: {mode: shared, threads: 4}\ncontrol: {initial_cores: 1}"
    file = flowshift.write("c.yaml", f"{work}\n{mode}")
    trace = flowshift.generate("--packets", 5000, "--flows", 5000, "--zipf", 0)
    load = ("--load", "100kpps:300ms,250kpps:300ms")
    report = flowshift.replay(file, trace, "--simulate", "--cores", 12, *load)
    assert report["decisions"][0]["time_s"] > 0.3
    assert (report["cores"]["max"], report["cores"]["added"]) == (8, 1)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ([METRONOME, SHARED], "polling.mode: cannot go with 'rx.mode: shared'"),
        ([METRONOME, HERMES], "polling.mode: cannot go with 'scheduler.mode: hermes'"),
        ([METRONOME, "scheduler: {mode: dispatcher}"], "polling.mode: cannot go with 'scheduler"),
        ([METRONOME, "scheduler: {discipline: stealing}"], "with 'scheduler.discipline: stealing'"),
        ([SHARED, HERMES], "rx.mode: cannot go with 'scheduler.mode: hermes'"),
        ([SHARED, "scheduler: {discipline: cfcfs}"], "rx.mode: cannot go with 'scheduler.disc"),
        (["smartnic: {}", SHARED], "smartnic: cannot go with 'rx.mode: shared'"),
        (["smartnic: {}", HERMES], "smartnic: cannot go with 'scheduler.mode: hermes'"),
        (["polling: {target_vacation: auto}"], "polling.target_vacation: has no effect"),
        (["polling: {long_sleep: 1ms}"], "polling.long_sleep: has no effect"),
        (["polling: {threads_per_queue: 2}"], "polling.threads_per_queue: has no effect"),
        (
            ["polling: {mode: metronome, target_vacation: 9us, peak_rate: 1Mpps}"],
            "polling.peak_rate: has no effect without 'target_vacation: auto'",
        ),
        (["rx: {threads: 2}"], "rx.threads: has no effect without 'mode: shared'"),
        (["rx: {ordering: none}"], "rx.ordering: has no effect"),
        (["scheduler: {dispatchers: 2}"], "scheduler.dispatchers: has no effect"),
        (["scheduler: {tasks: 8}"], "scheduler.tasks: has no effect"),
        ([SHARED, "scheduler: {tasks: 2}"], "scheduler.tasks: this scheduling mode needs 4 tasks"),
        (["scheduler: {mode: dispatcher, variant: priority}"], "scheduler.variant: has no effect"),
        (["scheduler: {interval: 9us}"], "scheduler.interval: has no effect"),
        (["scheduler: {mode: hermes, discipline: cfcfs}"], "scheduler.discipline: has no effect"),
        (["chains: [{name: a, functions: [], cores: {max: 1}}]"], "chains[0].cores: has no effect"),
        (["worker: {host: bess}", METRONOME], "polling.mode: 'metronome' needs the stand-alone"),
        (["worker: {host: bess}", SHARED], "rx.mode: 'shared' needs the stand-alone"),
        (["worker: {host: bess}", HERMES], "scheduler.mode: 'hermes' needs the stand-alone"),
        (["worker: {host: bess}", "scheduler: {placement: cores}"], "scheduler.placement: 'cores'"),
        (
            ["ports: [{name: p, type: pipe, device: p, address: 10.0.0.1/24}]"],
            "ports[0].address: a pipe cannot be part of a routed hop",
        ),
        # The worker finds these.
        (["rx: {mode: shared, threads: 3}"], "rx.threads: "),
        (["rx: {mode: shared, ordering: none}"], "monitor"),
        (["scheduler: {mode: dispatcher, dispatchers: 4}"], "scheduler.dispatchers: "),
        (["worker: {cores: 64}", METRONOME], "polling.threads_per_queue: "),
        (["polling: {mode: metronome, target_vacation: 9us, long_sleep: 2us}"], "long_sleep: "),
        ([HERMES, "chains: [{name: a, functions: [], cores: {guaranteed: 4}}]"], "cores"),
        ([HERMES, "chains: [{name: a, functions: [], cores: {guaranteed: 2, max: 1}}]"], "cores"),
    ],
)
def test_refusals(tmp_path, lines, complaint):
    sections = {line.partition(":")[0]: line for line in ("worker: {cores: 4}", CHAINS, *lines)}
    file = tmp_path / "c.yaml"
    file.write_text("\n".join(sections.values()))
    with pytest.raises(ConfigError) as refusal:
        load_config(file)
    (problem,) = refusal.value.problems
    assert problem.position
    assert complaint in f"{problem.key}: {problem.cause}"


def test_the_command_lines_cores_and_host_are_checked(flowshift, alone):
    file = flowshift.write(
        "c.yaml", f"{CHAINS}\nworker: {{cores: 3}}\nrx: {{mode: shared, threads: 2}}"
    )
    replay = ("replay", file, alone / "generated.pcap")
    assert "c.yaml:3:20: rx.threads: " in flowshift.refuse(*replay, "--cores", 5)
    assert "needs the stand-alone worker" in flowshift.refuse(*replay, "--host", "bess")
    flowshift.run(*replay, "--cores", 4, "--simulate", "--policy", "rss")


def test_check_shows_the_vacation_or_why_there_is_none(flowshift):
    def check(latency):
        slo = f"classes: {{regular: {{slo: {{latency: {latency}}}}}}}"
        return flowshift.run("check", flowshift.write("c.yaml", f"{METRONOME}\n{CHAINS}\n{slo}"))

    assert "metronome, with a vacation of 50us (the SLO of 200us)" in check("200us").stdout
    assert (
        "c.yaml:1:11: polling.mode: the SLO of 3us allows a vacation of only 750ns"
        in check("3us").stderr
    )


@pytest.mark.long
def test_plan_counts_the_vacation_and_disowns_other_modes(flowshift):
    def plan(text):
        slo = "classes: {regular: {slo: {latency: 200us, percentile: 99}}}"
        file = flowshift.write("c.yaml", f"worker: {{cores: 2}}\n{CHAINS}\n{slo}\n{text}")
        options = ("--service", "10us", "--rate", "10kpps", "--json")
        return json.loads(flowshift.run("plan", file, *options).stdout)

    shared, sleeping = plan(SHARED), plan(METRONOME)
    assert "does not apply to the configured 'shared'" in shared["notes"][0]
    assert sleeping["caps"]["working"] < shared["caps"]["working"] - 0.05
    assert not sleeping["notes"]
