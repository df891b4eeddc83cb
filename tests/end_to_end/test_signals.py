"""However a replay ends, it leaves no process and no socket behind."""

import os
import signal
import time

import pytest

from tests.support.captures import read_capture
from tests.support.command import CHURN, MONITOR, wait_until

pytestmark = [pytest.mark.both_hosts, pytest.mark.new_process]


@pytest.fixture
def endless(flowshift):
    """A replay that would last for hours, whose worker has just been started."""
    trace = flowshift.generate("--packets", 1000, "--size", 1000)
    outputs = ("--out", "out.pcap", "--json", "report.json")
    pace = ("--rate", "20kpps", "--loops", 1_000_000)
    process = flowshift.start("replay", MONITOR, trace, *CHURN, *pace, *outputs)
    wait_until(lambda: flowshift.workers() or process.poll() is not None)
    return process


@pytest.fixture
def forwarding(flowshift, endless):
    out = flowshift.folder / "out.pcap"
    wait_until(lambda: endless.poll() is not None or (out.exists() and out.stat().st_size > 10_000))
    return endless


def assert_nothing_left(flowshift):
    assert not flowshift.workers()
    assert not list(flowshift.temp_dir.iterdir())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_drains_and_reports(flowshift, forwarding, number, status):
    os.killpg(forwarding.pid, number)
    assert "Stopped early" in flowshift.finish(forwarding, status).stdout
    report = flowshift.report()
    assert report["complete"] is False
    assert report["packets"]["out"] == len(read_capture(flowshift.folder / "out.pcap")) > 0
    assert_nothing_left(flowshift)


def test_ctrl_c_during_start_up_reports_too(flowshift, endless):
    os.killpg(endless.pid, signal.SIGINT)
    flowshift.finish(endless, 130)
    assert flowshift.report()["complete"] is False
    assert_nothing_left(flowshift)


def test_insisting_abandons_a_stuck_worker(flowshift, forwarding):
    (worker,) = flowshift.workers()
    os.kill(worker, signal.SIGSTOP)
    while forwarding.poll() is None:
        forwarding.send_signal(signal.SIGINT)
        time.sleep(0.5)
    flowshift.finish(forwarding, 130)
    assert_nothing_left(flowshift)


def test_the_worker_follows_a_killed_controller(flowshift, forwarding):
    forwarding.kill()
    wait_until(lambda: not flowshift.workers())
    assert_nothing_left(flowshift)


def test_a_worker_that_dies_is_a_failure(flowshift, forwarding):
    (worker,) = flowshift.workers()
    os.kill(worker, signal.SIGKILL)
    program = "bessd" if flowshift.host == "bess" else "flowshift-worker"
    assert f"{program} was killed by signal 9" in flowshift.finish(forwarding, 1).stderr
    assert_nothing_left(flowshift)
