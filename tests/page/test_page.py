"""`--report`, as a browser shows it."""

import json
import os

import pytest

from flowshift.controller.cli.app import app
from flowshift.controller.config import load_config
from flowshift.controller.errors import InputError
from flowshift.controller.journal import Observers
from flowshift.controller.page import Page, document
from flowshift.controller.replay import Replay, Simulation, run_replay
from flowshift.controller.run import Outcome
from flowshift.controller.signals import StopSignals
from tests.support import browser
from tests.support.command import MONITOR, Flowshift, drops

# One process runs them all, so that one browser is started.
pytestmark = [browser.needed, pytest.mark.xdist_group("browser")]

NAMES = ("=1+1", '"><img src=x onerror=window.ran=1>', "{{7*7}} $x^2$ &amp;", "<script>")
FILE_NAME = "<img src=y>.yaml"
CONFIG = {
    "worker": {"cores": 4, "shards": 16},
    "chains": [
        {
            "name": name,
            "match": f"ip[15] & 3 = {number}",
            "functions": [{"synthetic": {"cost": "50us"}}, "monitor"],
        }
        for number, name in enumerate(NAMES)
    ],
    "classes": {
        "priority": {"match": "udp", "slo": {"latency": "1s", "percentile": 99}},
        "regular": {"slo": {"latency": "10us"}},
    },
    "control": {"policy": "churn"},
}
CONFIG["chains"][0]["classes"] = {"priority": {"slo": {"latency": "2s"}}}
CONFIG["chains"][1]["functions"].insert(
    0, {"firewall": {"default": "allow", "rules": [{"deny": "tcp"}]}}
)


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The command, after a simulated replay that leaves page.html and report.json."""
    with Flowshift(tmp_path_factory.mktemp("page")) as flowshift:
        trace = flowshift.generate("--packets", 2000, "--flows", 200)
        flowshift.write(FILE_NAME, json.dumps(CONFIG))
        load = ("--load", "5kpps:100ms,20kpps:100ms")
        flowshift.replay(FILE_NAME, trace, "--simulate", *load, "--report", "page.html")
        yield flowshift


@pytest.fixture(scope="module")
def tab(chromium, replayed):
    return chromium.open(replayed.folder / "page.html")


def faults(tab):
    """How a page of CONFIG lets its names be more than text."""
    found = {
        "request": tab.requests,
        "script": tab.scripts or tab.evaluate("window.ran"),
        "element": tab.texts("script, img"),
        "name": set(tab.texts("#chains tbody th")) != set(NAMES),
    }
    return {fault for fault, present in found.items() if present}


def page_of(folder, config_file, job, change=lambda outcome, observer: outcome):
    """Replays in this process, which is quicker than the command."""
    config = load_config(config_file)
    page = Page(folder / "page.html", config_file, config)
    with page.recording(Observers()) as observer:
        outcome = change(run_replay(config, job, observer, StopSignals()), observer)
    page.write(outcome)
    return folder / "page.html"


def test_the_headline_has_the_numbers_of_the_report(tab, replayed):
    report = replayed.report()
    packets, cores = report["packets"], report["cores"]
    assert tab.texts(".mode") == ["Simulated"]
    assert tab.texts("h1") == [f"Regular SLO missed, using {cores['mean']:.1f} cores on average"]
    assert tab.texts(".cards .big") == [
        f"{packets['in']:,}",
        f"{packets['out']:,}",
        f"{packets['in'] - packets['out']:,}",
        f"{cores['mean']:.2f}",
        "✓ met",
        "✗ missed",
    ]


def test_the_tables_have_the_numbers_of_the_report(tab, replayed):
    report = replayed.report()
    denied = drops(report)["firewall_denied"]
    assert tab.texts("#drops tbody :is(th, td)")[:2] == ["firewall_denied", f"{denied:,}"]
    assert tab.texts("#chains td:nth-child(5)") == [
        f"{each['packets']:,}"
        for name in NAMES
        for each in report["chains"][name].values()
        if each["packets"]
    ]
    counters = report["functions"].values()
    assert tab.texts("#functions td") == [f"{n:,}" for each in counters for n in each.values()]
    assert "Moving shards and flows at random." in tab.texts("#decisions td")
    assert f"{report['moves']['shard']:,} shard moves" in tab.texts("#moves figcaption")[0]
    drawn = tab.each("#numbers td:nth-child(7)", "+e.textContent.replaceAll(',', '')")
    assert sum(drawn) == denied


@pytest.mark.parametrize("width", [320, 1100])
def test_every_chart_is_drawn_and_described_on_one_time_axis(tab, width):
    tab.resize(width)
    assert tab.each(".plot", "e.closest('section').id") == [
        *("load", "cores", "cores", "latency", "latency", "latency", "shards", "moves", "drops")
    ]
    boxes = tab.each(".plot svg", "e.getBoundingClientRect().toJSON()")
    assert len({(box["left"], box["right"]) for box in boxes}) == 1
    assert all(box["width"] > width / 2 and box["height"] > 50 for box in boxes)
    times = tab.each(".plot", "[...e.querySelectorAll('.time')].map(t => t.innerText).join()")
    assert set(times) == {"0 ms,50 ms,100 ms,150 ms,200 ms"}
    # Grid lines have two points each, and data more.
    data = "[...e.querySelectorAll('path')].some(p => p.getAttribute('d').split('L').length > 3)"
    assert all(tab.each(".plot", f"{data} || e.querySelector('image').getBBox().width > 0"))
    assert all(tab.each(".plot", "e.role == 'img' && /[0-9]/.test(e.ariaLabel)"))
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_nothing_is_fetched_or_run_and_names_stay_text(tab):
    assert not faults(tab)
    assert tab.evaluate("document.title").startswith(FILE_NAME)
    assert FILE_NAME in tab.texts("#run pre")[0]
    assert {f"{name}/monitor" for name in NAMES} <= set(tab.texts("#functions caption"))
    assert "Priority class of =1+1" in tab.texts("#latency h3")


def test_that_check_catches_a_page_without_escaping(chromium, replayed, tmp_path, monkeypatch):
    environment = document._environment()
    environment.autoescape = False
    monkeypatch.setattr(document, "_environment", lambda: environment)
    job = Replay([replayed.folder / "generated.pcap"], simulation=Simulation())
    monkeypatch.setattr(document, "_charts", lambda *_: {})
    page = page_of(tmp_path, replayed.folder / FILE_NAME, job)
    assert faults(chromium.open(page)) == {"request", "script", "element", "name"}


def test_an_empty_run_that_was_cut_short(chromium, replayed, tmp_path):
    def interrupt(outcome, observer):
        observer.warned(os.fsdecode(b"<b>caf\xe9.pcap</b>\x1b"))
        counters = {"edge/<i>": {"<script>": 5}}
        return Outcome(outcome.report | {"complete": False, "functions": counters}, None)

    empty = tmp_path / "empty.pcap"
    empty.write_bytes((replayed.folder / "generated.pcap").read_bytes()[:24])
    tab = chromium.open(page_of(tmp_path, MONITOR, Replay([empty]), interrupt))
    assert tab.texts(".mode, h1") == ["Measured", "No packets arrived"]
    assert tab.texts(".alert") == ["Stopped early, before the end of the input."]
    assert tab.texts("#warnings li")[-1] == r"<b>caf\udce9.pcap</b>\x1b"
    assert tab.texts("#functions :is(caption, th)") == ["edge/<i>", "<script>"]
    assert not tab.texts(".plot")


@pytest.mark.new_process
def test_a_damaged_trace_gets_a_page_of_the_packets_before(chromium, replayed, tmp_path):
    damaged = tmp_path / "<b>damaged.pcap"
    damaged.write_bytes((replayed.folder / "generated.pcap").read_bytes() + b"\xff" * 100)
    tab = chromium.open(page_of(tmp_path, MONITOR, Replay([damaged])))
    packets = tab.texts(".cards .big")[0]
    assert tab.texts("h1") == [f"The run failed after {packets} packets"]
    assert "<b>damaged.pcap" in tab.texts(".alert")[0]
    assert tab.texts("#load h3") == ["Offered and forwarded"]


@pytest.mark.parametrize("command", [("replay", FILE_NAME, "generated.pcap"), ("run", FILE_NAME)])
def test_the_output_is_checked_before_the_run(replayed, command, monkeypatch):
    monkeypatch.chdir(replayed.folder)
    with pytest.raises(InputError, match=f"--report {FILE_NAME}: this would overwrite the input"):
        app([*command, "--report", FILE_NAME], obj=StopSignals(), standalone_mode=False)
