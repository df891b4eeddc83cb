"""The `slo` policy follows the load. Paced runs may drop packets on a busy machine."""

import re
import signal

import pytest

from tests.support import corpus
from tests.support.command import DEMO

pytestmark = pytest.mark.both_hosts


def assert_scaled_out(report):
    assert report["policy"] == "slo"
    assert report["cores"]["max"] >= 2
    assert report["cores"]["added"] >= 1
    assert report["reflex"]["passes"] >= 1
    assert report["reordered"] == 0


@corpus.needed
def test_a_real_trace_that_needs_more_than_one_core_gets_another(flowshift):
    trace = corpus.FOLDER / "many-flows-headers-only.pcap"
    report = flowshift.replay(DEMO, trace, "--rate", "60kpps", "--loops", 18)
    assert report["packets"]["in"] == 180_000
    assert_scaled_out(report)


def test_the_demo_shows_cores_added_and_removed(flowshift):
    # A busy machine can put the removal off, so the calm lasts until the test ends it.
    trace, load = DEMO.with_suffix(".pcap.gz"), "5kpps:1s,60kpps:3s,2kpps:2min"
    replay = flowshift.start("replay", DEMO, trace, "--load", load, "--json", "report.json")
    shown = ""
    for line in replay.stdout:
        shown += line
        if "removed 1 core" in line:
            replay.send_signal(signal.SIGINT)
            break
    shown += flowshift.finish(replay, status=130).stdout
    report = flowshift.report()

    assert_scaled_out(report)
    assert report["cores"]["removed"] >= 1
    assert isinstance(report["classes"]["regular"]["slo_met"], bool)
    changes = re.findall(r"^ *\d+\.\d s  (added|removed) 1 core, now (\d): \w", shown, re.MULTILINE)
    assert changes[:2] == [("added", "2"), ("removed", "1")]
    assert "\x1b" not in shown
