import pytest

from flowshift.controller.doctor.files import cpu_list, cpu_set
from tests.doctor.machine import CPU


@pytest.mark.parametrize("text", ["", "3", "0-1", "0,2-4,9"])
def test_lists_survive_a_round_trip(text):
    assert cpu_list(cpu_set(text)) == text


def test_the_agent_needs_a_cpu_too(machine):
    machine.configure(cores=4)
    assert "worker.cores to 3" in machine.only("cpus.count", "warning").fix


def test_offline_cpus_are_not_usable(machine):
    machine.configure()
    machine.write(f"{CPU}/online", "0-1")
    assert "2 usable CPUs" in machine.only("cpus.count", "warning").seen


def test_isolcpus_hurts_the_unpinned_worker(machine):
    machine.configure()
    machine.write(f"{CPU}/isolated", "2-7")
    assert "taskset -c 0-1" in machine.only("cpus.isolation", "warning").fix


@pytest.mark.parametrize(
    ("check", "file", "parameter"),
    [("cpus.isolation", "isolated", "isolcpus"), ("cpus.tick", "nohz_full", "nohz_full")],
)
def test_bess_is_led_to_quiet_cpus(machine, check, file, parameter):
    machine.configure(host="bess")
    assert f"boot with {parameter}=13-15" in machine.only(check, "warning").fix
    machine.write(f"{CPU}/{file}", "13-15")
    assert machine.only(check, "warning").fix == "start the worker under `taskset -c 13-15`"
    machine.allow("13-15")
    assert machine.statuses(check) == ["ok"]


def test_nohz_full_hurts_only_steering_in_the_kernel(machine):
    machine.write(f"{CPU}/nohz_full", "4-7")
    machine.configure(("af_packet", "eth1"))
    assert "membarrier" in machine.only("cpus.tick", "warning").seen
    machine.configure(("af_xdp", "eth1"))
    assert machine.statuses("cpus.tick") == ["ok"]


def test_a_slow_governor_counts_only_on_usable_cpus(machine):
    for cpu in (1, 2, 9):
        machine.write(f"{CPU}/cpu{cpu}/cpufreq/scaling_governor", "powersave")
    command = machine.only("cpus.governor", "warning").command
    assert command == "cpupower -c 1-2 frequency-set -g performance"


def test_siblings(machine):
    machine.configure()
    machine.allow("0-3,8-9")
    finding = machine.only("cpus.siblings", "warning")
    assert "CPUs 0-1,8-9 are" in finding.seen
    assert "taskset -c 0-3" in finding.fix
    machine.allow("0-1,8-9")
    assert "4 physical CPU cores" in machine.only("cpus.siblings", "warning").fix
