"""Real workers and a made-up resctrl, laid out as the kernel's resctrl.rst describes it."""

import ctypes
import fcntl
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from flowshift.v1.telemetry_pb2 import CacheOccupancy
from tests.live.running import Run
from tests.metrics.views import values
from tests.operating.daemons import start_controller, start_worker, telemetry, wire
from tests.support import prometheus
from tests.support.command import ROOT, wait_until

METRICS = "127.0.0.1:9470"
FAKE = ROOT / "build/release/tests/cache/libfake_resctrl.so"
_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


class Resctrl:
    def __init__(self, flowshift):
        self._flowshift = flowshift
        flowshift.environment["LD_PRELOAD"] = str(FAKE)
        self.root = flowshift.folder / "fs/resctrl"
        self.write("info/L3_MON/mon_features", "llc_occupancy\nmbm_total_bytes")
        self.add_control_group(".")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / "draft"
        draft.write_text(f"{text}\n")
        draft.replace(self.root / name)

    def add_control_group(self, name):
        (self.root / name / "mon_groups").mkdir(parents=True)
        self.write(f"{name}/tasks", 1)
        self.write(f"{name}/readings/mon_L3_00/llc_occupancy", 16_234_000)
        self.write(f"{name}/readings/mon_L3_01/llc_occupancy", 14_789_000)

    def groups(self):
        return {str(each.relative_to(self.root)) for each in self.root.glob("**/mon_groups/*")}

    def start(self, call=start_worker, settings="cache_monitoring: true"):
        """On a thread whose mounts are its own, so that only the worker sees them."""

        def mount_and_start():
            libc, source = ctypes.CDLL(None), bytes(self.root.parent)
            assert libc.unshare(_CLONE_NEWNS) == 0
            assert libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_PRIVATE), None) == 0
            assert libc.mount(source, b"/sys/fs", None, ctypes.c_ulong(_MS_BIND), None) == 0
            return call(self._flowshift, self._flowshift.write("a.yaml", wire(worker=settings)))

        with ThreadPoolExecutor() as pool:
            return pool.submit(mount_and_start).result()

    @contextmanager
    def locked(self, name):
        folder = os.open(self.root / name, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(folder)

    def start_in(self, group):
        """As if the worker had inherited the group. That file begins with its reader's ID."""
        tasks = self.root / group / "tasks"
        tasks.unlink()
        tasks.symlink_to("/proc/self/stat")
        return self.start()


@pytest.fixture
def resctrl(flowshift, network):
    return Resctrl(flowshift)


def assert_forwards_unmonitored(worker, cause):
    (warning,) = (each for each in worker.messages("warning") if "cache_monitoring" in each)
    assert cause in warning
    tick = telemetry()
    assert tick.HasField("cache")
    assert tick.cache.state == CacheOccupancy.STATE_UNAVAILABLE
    worker.end()


def test_occupancy_reaches_the_metrics_from_a_worker_without_privileges(flowshift, resctrl):
    worker = resctrl.start()
    assert worker.status("Uid") != "0"
    (group,) = resctrl.groups()
    # Its one thread joins, and the kernel puts all later ones where their maker is.
    assert (resctrl.root / group / "tasks").read_text() == f"{worker.process.pid}\n"
    start_controller(flowshift, "a.yaml", "--metrics", METRICS)

    def occupancy_once(state):
        def scrape():
            text = prometheus.scrape(METRICS)
            return text if values(text, "cache_monitoring", "state").get(state) else None

        return values(wait_until(scrape), "cache_occupancy_bytes")

    assert occupancy_once("ok") == {"": 31_023_000}
    for content in ("Unavailable", "Error"):
        resctrl.write("readings/mon_L3_01/llc_occupancy", content)
        assert occupancy_once(content.lower()) == {}
    worker.end()
    assert not resctrl.groups()


def test_it_is_off_by_default(resctrl):
    resctrl.start(settings="")
    assert not resctrl.groups()
    assert not telemetry().HasField("cache")


def test_a_run_has_a_group_too(resctrl):
    run = resctrl.start(Run)
    assert run.telemetry().cache.bytes == 31_023_000
    run.stop()
    assert not resctrl.groups()


def test_a_killed_workers_group_goes_though_its_helper_was_signalled_too(resctrl):
    worker = resctrl.start()
    pid = worker.process.pid
    helpers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    assert helpers
    for helper in helpers:
        os.kill(int(helper), signal.SIGTERM)
    assert resctrl.groups()
    worker.end(signal.SIGKILL)
    wait_until(lambda: not resctrl.groups())


def test_only_dead_workers_groups_are_cleaned_up(resctrl):
    resctrl.add_control_group("gold")
    living = "mon_groups/flowshift-7-0123abcd"
    others = {living, "mon_groups/database", "gold/mon_groups/flowshift-7"}
    for group in (
        *others,
        "mon_groups/flowshift-1-00000000",
        "gold/mon_groups/flowshift-9-ffffffff",
    ):
        resctrl.write(f"{group}/tasks", "")
    with resctrl.locked(living):
        worker = resctrl.start()
    (own,) = resctrl.groups() - others
    with pytest.raises(BlockingIOError), resctrl.locked(own):
        pass
    worker.end()
    assert resctrl.groups() == others


def test_a_worker_stays_in_its_control_group(resctrl):
    resctrl.add_control_group("gold")
    resctrl.start_in("gold")
    (group,) = resctrl.groups()
    assert group.startswith("gold/mon_groups/flowshift-")


def test_a_worker_stays_in_somebody_elses_monitoring_group(resctrl):
    resctrl.write("mon_groups/pod/tasks", "")
    assert_forwards_unmonitored(resctrl.start_in("mon_groups/pod"), "mon_groups/pod already")
    assert resctrl.groups() == {"mon_groups/pod"}


def test_no_monitoring_id_is_free(resctrl):
    for name in "abcd":
        resctrl.write(f"mon_groups/{name}/tasks", "")
    assert_forwards_unmonitored(resctrl.start(), "no monitoring ID")


def test_a_lock_that_is_never_released(resctrl):
    with resctrl.locked("."):
        assert_forwards_unmonitored(resctrl.start(), "keeps /sys/fs/resctrl locked")


def test_a_cpu_that_does_not_monitor_occupancy(resctrl):
    resctrl.write("info/L3_MON/mon_features", "mbm_total_bytes")
    assert_forwards_unmonitored(resctrl.start(), "llc_occupancy")
    assert not resctrl.groups()
