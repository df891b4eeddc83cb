import pytest

from flowshift.controller.doctor.cache_probe import Sweep, run_sweep
from flowshift.controller.doctor.findings import UnavailableError
from flowshift.controller.units import KIB, MIB
from tests.doctor.machine import RESCTRL


def test_the_advertised_cache(machine):
    (finding,) = machine.findings("cache.advertised")
    assert finding.seen == "CPUs 0-3,8-11 share a last-level cache of 24.75 MiB"


def test_the_usable_cache_ends_where_loads_near_the_latency_of_memory(machine):
    (finding,) = machine.findings("cache.usable")
    assert (finding.status, finding.seen) == (
        "ok",
        "a core can use about 16 MiB of cache; "
        "a memory read took 1.2 ns in 16 KiB, 24.0 ns in 16 MiB, 90.0 ns in 256 MiB",
    )


def test_one_disturbed_set_does_not_shrink_the_estimate():
    sweep = Sweep({16 * KIB: 1, MIB: 80, 8 * MIB: 14, 16 * MIB: 70, 256 * MIB: 100}, True)
    assert sweep.usable_bytes() == 8 * MIB


@pytest.mark.parametrize("ns", [(1, 30), (90, 100)], ids=["all cached", "none cached"])
def test_a_sweep_without_a_step_gives_no_estimate(machine, ns):
    machine.sweep = Sweep(dict(zip((16 * KIB, 256 * MIB), ns, strict=True)), True)
    assert "256 MiB" in machine.only("cache.usable", "unavailable").seen


def test_small_pages_are_mentioned(machine):
    machine.sweep = Sweep(machine.sweep.ns, on_huge_pages=False)
    assert "without huge pages" in machine.findings("cache.usable")[0].seen


def test_flows_that_just_fit_and_just_do_not(machine):
    machine.configure(max_flows=87_381)
    assert machine.statuses("cache.usable") == ["ok", "ok"]
    machine.configure(max_flows=87_382)
    assert "holds 87,381 flows of 192 bytes" in machine.only("cache.usable", "warning").seen


def test_the_functions_state_counts(machine):
    nat = {"nat": {"inside": ["10.0.0.0/8"], "addresses": ["203.0.113.0/28"]}}
    machine.configure(
        max_flows=87_381, functions=["monitor", nat, {"firewall": {"default": "allow"}}]
    )
    machine.only("cache.usable", "warning")


def test_the_default_flow_limit_draws_no_warning(machine):
    machine.configure()
    assert machine.statuses("cache.usable") == ["ok", "ok"]


def test_the_real_probe_times_each_set():
    sweep = run_sweep()
    assert (min(sweep.ns), max(sweep.ns), len(sweep.ns)) == (16 * KIB, 256 * MIB, 29)


def test_a_probe_that_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSHIFT_BIN", str(tmp_path))
    (tmp_path / "flowshift-worker").write_text("#!/bin/sh\necho cannot reserve >&2; exit 1")
    (tmp_path / "flowshift-worker").chmod(0o755)
    with pytest.raises(UnavailableError, match="status 1: cannot reserve"):
        run_sweep()


def test_monitoring_is_checked_only_if_it_is_asked_for(machine):
    machine.configure()
    assert machine.statuses("cache.monitoring") == []
    machine.configure(cache_monitoring=True)
    assert machine.statuses("cache.monitoring") == ["ok"]


def test_resctrl_that_is_not_mounted(machine):
    machine.remove(f"{RESCTRL}/info")
    assert machine.statuses("cache.monitoring") == ["ok"]
    machine.configure(cache_monitoring=True)
    command = machine.only("cache.monitoring", "warning").command
    assert command == "mount -t resctrl resctrl /sys/fs/resctrl"


def test_hardware_that_does_not_monitor_occupancy(machine):
    machine.write(f"{RESCTRL}/info/L3_MON/mon_features", "mbm_total_bytes")
    machine.only("cache.monitoring", "unavailable")
    for folder in (f"{RESCTRL}/info/L3_MON", RESCTRL):
        machine.remove(folder)
        machine.only("cache.monitoring", "unavailable")


def test_a_user_who_cannot_make_a_group(machine):
    machine.configure(cache_monitoring=True)
    machine.write("/proc/self/status", "CapEff:\t0000008000003000")
    assert "CAP_DAC_OVERRIDE" in machine.only("cache.monitoring", "warning").fix


def test_bess_cannot_be_monitored(flowshift):
    text = "chains: [{name: all, functions: []}]\nworker: {host: bess, cache_monitoring: true}"
    said = flowshift.refuse("check", flowshift.write("a.yaml", text))
    assert "worker.cache_monitoring: needs the stand-alone worker" in said
