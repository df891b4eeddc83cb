"""`worker.arena`: what it goes with, what it reports, and that packets do not notice it."""

import ctypes

import pytest

from flowshift.controller.config.arena_keys import SLICE_PROFILES
from tests.support import captures
from tests.support.arena import arena_warnings, assert_placed_if_allowed
from tests.support.command import CHURN

CHAINS = "chains: [{name: a, functions: [nat: {inside: [10.0.0.0/8], addresses: [203.0.113.1]}]}]"
PINNED = "scheduler: {placement: cores}"
PR_SET_THP_DISABLE = 41


def config(flowshift, arena, rest=""):
    return flowshift.write("c.yaml", f"worker: {{arena: {arena}}}\n{CHAINS}\n{rest}")


@pytest.mark.parametrize("profile", SLICE_PROFILES)
def test_placed_frames_leave_as_others_do_while_shards_move(flowshift, profile):
    trace = flowshift.generate("--packets", 30_000, "--flows", 300)
    flowshift.replay(config(flowshift, "null"), trace, "--cores", 1, "--out", "usual.pcap")
    usual = sorted(captures.read_capture(flowshift.folder / "usual.pcap"))
    assert len(usual) == 30_000

    placed = config(flowshift, f"{{size: 16MiB, pages: small, slice_aware: {profile}}}", PINNED)
    for mode in ("exchange", "overlay"):
        report = flowshift.replay(placed, trace, "--metadata", mode, "--out", "out.pcap", *CHURN)
        assert report["reordered"] == 0
        assert sorted(captures.read_capture(flowshift.folder / "out.pcap")) == usual
        assert_placed_if_allowed(report, profile)


def test_a_fallback_is_in_the_report(flowshift):
    trace = flowshift.generate("--packets", 100)
    prctl = ctypes.CDLL(None).prctl
    replay = flowshift.start(
        *("replay", config(flowshift, "{size: 16MiB}"), trace, "--json", "report.json"),
        preexec_fn=lambda: prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0))),
    )
    flowshift.finish(replay)
    (warning,) = arena_warnings(flowshift.report())
    assert "0% of its 16 MiB is on transparent huge pages, and the rest on 4 KiB" in warning


def test_the_simulator_says_that_it_has_none(flowshift):
    trace = flowshift.generate("--packets", 100)
    report = flowshift.replay(config(flowshift, "{}"), trace, "--simulate")
    assert arena_warnings(report) == [
        "worker.arena: has no effect, since the simulator does not model it"
    ]


def test_dpdk_ports_get_a_warning(flowshift):
    ports = "ports: [{name: a, type: tap, device: a}, {name: b, type: vdev, device: net_null0}]"
    said = flowshift.run("check", config(flowshift, "{}", ports)).stderr
    assert "worker.arena: is not used for the packets of these ports" in said
    assert "which have their own buffers: b\n" in said


@pytest.mark.parametrize(
    ("arena", "rest", "complaint"),
    [
        ("{size: 128}", "", "size: '128' needs a unit; use one of: B, KiB, MiB, GiB"),
        ("{size: 8MiB}", "", "size: must be between 16MiB and 64GiB"),
        ("{size: 17MiB}", "", "size: must be a whole number of 2MiB pages"),
        ("{slice_aware: haswell}", PINNED, "did you mean 'haswell-8'"),
        ("{slice_aware: auto}", "", "slice_aware: needs pinned cores"),
        ("{slice_aware: auto}", "polling: {mode: metronome}", "cannot go with metronome"),
        ("{}, host: bess", "", "worker.arena: needs the stand-alone worker"),
    ],
)
def test_refusals(flowshift, arena, rest, complaint):
    assert complaint in flowshift.refuse("check", config(flowshift, arena, rest))
