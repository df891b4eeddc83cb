from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowshift.controller.cluster.failover import fail_over
from flowshift.controller.cluster.map import Shard, State
from flowshift.controller.cluster.placement import balanced_owners
from flowshift.controller.cluster.sizing import HostLoad
from flowshift.controller.policies import PolicySettings
from flowshift.controller.units import SECOND
from flowshift.v1.cluster_pb2 import HostStatus
from flowshift.v1.telemetry_pb2 import Telemetry
from tests.cluster.fake_hosts import SHARDS, STEP_NS, FakeCluster, FakeHost


def test_all_hosts_are_used_until_the_load_is_known():
    cluster = FakeCluster().run(3)
    assert sorted(cluster.owned().values()) == [10, 11, 11]
    pairs = Counter((shard.owner, *shard.standbys) for shard in cluster.planner.map.shards)
    assert len(pairs) == 6
    assert max(pairs.values()) <= 6
    assert cluster.run(5).owned() == {"a": 16, "b": 16}
    assert not cluster.planner.map.hosts["c"].is_next_hop


# A core is full at 0.85, and a plan fills 95% of that.
@pytest.mark.parametrize(
    ("load", "keys", "hosts"),
    [
        (0.7, {}, 2),
        (0.9, {}, 3),
        (2.5, {}, 5),
        (2.5, {"spare_hosts": 0}, 4),
        (0.1, {"spare_hosts": 2}, 3),
        (0.1, {"min_hosts": 4}, 4),
        (0.1, {"min_hosts": 1, "spare_hosts": 0}, 1),
    ],
)
def test_it_uses_the_fewest_hosts_with_the_spares(load, keys, hosts):
    cluster = FakeCluster("abcdef", load, **keys).run(10)
    assert (cluster.planner.hosts_needed, list(cluster.owned())) == (hosts, list("abcdef"[:hosts]))


def test_it_asks_for_more_hosts_than_there_are():
    assert FakeCluster(load=6).run(3).planner.hosts_needed == 9


def test_flows_and_their_copies_must_fit_without_the_spare():
    assert FakeCluster("abcdef", flows=1100).run(10).planner.hosts_needed == 4


def test_it_grows_at_once_and_shrinks_only_after_a_calm():
    cluster = FakeCluster("abcd").run(10)
    cluster.load = 2
    assert len(cluster.run(3).owned()) == 4
    cluster.load = 0.2
    assert len(cluster.run(4).owned()) == 4
    assert len(cluster.run(5).owned()) == 2


def test_a_spike_after_steady_ticks_counts_for_one_tick():
    load = HostLoad(PolicySettings(1, 1, 1))
    for number, cycles in ((1, STEP_NS), (11, 2 * STEP_NS)):
        shards = [{"cycles": cycles}]
        load.observe(Telemetry(tick=number, interval_ns=STEP_NS, cycles_per_ns=1, shards=shards))
    assert 1.1 < load.shards[0] < 1.25


def test_a_steady_load_makes_no_map():
    cluster = FakeCluster(load=1.5).run(10)
    epoch = cluster.planner.map.epoch
    assert cluster.run(10).planner.map.epoch == epoch


def test_the_standbys_of_a_dead_host_share_its_shards_within_a_second():
    cluster = FakeCluster(min_hosts=3).run(3)
    before = cluster.planner.map.shards
    cluster.kill("a")
    assert "a" in cluster.run(0.5).owned()
    cluster.run(0.2)
    for old, new in zip(before, cluster.planner.map.shards, strict=True):
        assert new.owner == (old.standbys[0] if old.owner == "a" else old.owner)
    cause = "it has stopped answering the controller"
    assert f"Host a is fenced (taken out of service), since {cause}" in cluster.said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("answers", "it has stopped answering the controller"),
        ("is_port_up", "one of its ports is down"),
        ("is_heard", "its hellos do not reach the other hosts on every port"),
    ],
)
def test_a_host_is_fenced_and_joins_again(fault, cause):
    cluster = FakeCluster(min_hosts=3).run(3)
    setattr(cluster.hosts["b"], fault, False)
    assert "b" not in cluster.run(3).owned()
    assert cluster.said.count(f"Host b is fenced (taken out of service), since {cause}") == 1
    setattr(cluster.hosts["b"], fault, True)
    assert cluster.run(3).owned()["b"] >= 10


def test_a_controller_that_reaches_only_a_few_hosts_fences_none():
    cluster = FakeCluster(min_hosts=3).run(3)
    cluster.hosts["a"].answers = cluster.hosts["b"].answers = False
    assert len(cluster.run(20).owned()) == 3
    cluster.kill("a")
    cluster.kill("b")
    assert len(cluster.run(4).owned()) == 3
    assert cluster.run(2).owned() == {"c": SHARDS}
    assert any("are lost, since no other host had a copy" in each for each in cluster.said)


def test_one_of_two_hosts_takes_over_within_a_second():
    cluster = FakeCluster("ab").run(3)
    cluster.kill("a")
    assert cluster.run(0.8).owned() == {"b": SHARDS}


def test_a_host_may_be_silent_for_the_pause_that_it_has_announced():
    cluster = FakeCluster(min_hosts=3).run(3)
    cluster.hosts["a"].pause_ns = 2 * SECOND
    cluster.run(0.1).kill("a")
    assert "a" in cluster.run(2.4).owned()
    assert "a" not in cluster.run(0.5).owned()


def test_of_two_hosts_that_do_not_hear_each_other_one_is_left_out():
    cluster = FakeCluster(min_hosts=3).run(3)
    cluster.hosts["a"].misses = {cluster.hosts["b"].run}
    assert list(cluster.run(4).owned()) == ["a", "c"]
    cluster.hosts["a"].misses = set()
    assert len(cluster.run(3).owned()) == 3


def test_no_move_begins_while_the_only_two_hosts_do_not_hear_each_other():
    cluster = FakeCluster("ab").run(3)
    cluster.hosts["a"].misses = {cluster.hosts["b"].run}
    cluster.hosts["a"].wants_drain = True
    assert cluster.run(5).owned() == {"a": 16, "b": 16}
    cluster.hosts["a"].misses = set()
    assert cluster.run(2).owned() == {"b": SHARDS}


def test_a_move_whose_packets_wait_too_long_is_given_up():
    cluster = FakeCluster("ab").run(3)
    cluster.hosts["a"].wants_drain = True
    cluster.now_ns += STEP_NS
    reports = {
        name: replace(each, is_leaving=name == "a") for name, each in cluster.reports.items()
    }
    assert cluster.planner.decide(cluster.now_ns, reports)
    cluster.hosts["b"].holding_ns = 2 * SECOND
    assert cluster.run(1).planner.map.moves > 0
    cluster.hosts["b"].holding_ns = 4 * SECOND
    assert cluster.run(0.1).owned() == {"a": 16, "b": 16}
    assert cluster.planner.map.moves == 0
    cluster.hosts["b"].holding_ns = 0
    assert cluster.run(2).owned() == {"b": SHARDS}


def test_a_controller_goes_by_the_running_hosts_shards_until_all_have_restarted():
    cluster = FakeCluster("ab").run(3)
    worker = cluster.config.worker.model_copy(update={"shards": 2 * SHARDS})
    cluster.config = cluster.config.model_copy(update={"worker": worker})
    cluster.replace_controller()
    assert cluster.run(3).owned() == {"a": 16, "b": 16}
    cluster.hosts = {name: FakeHost(copies=[0] * 2 * SHARDS) for name in "ab"}
    assert cluster.run(3).owned() == {"a": 32, "b": 32}


def test_ports_that_are_down_everywhere_fence_no_host():
    cluster = FakeCluster(min_hosts=3).run(3)
    for host in cluster.hosts.values():
        host.is_port_up = host.is_heard = False
    assert len(cluster.run(5).owned()) == 3


def test_a_cluster_whose_hosts_have_all_restarted_forms_anew():
    cluster = FakeCluster("ab").run(3)
    cluster.hosts = {"a": FakeHost(), "b": FakeHost()}
    assert cluster.run(3).owned() == {"a": 16, "b": 16}


def test_a_new_controller_moves_nothing():
    cluster = FakeCluster(load=1.2).run(10)
    before = cluster.planner.map
    cluster.replace_controller()
    assert cluster.run(10).planner.map == before


def test_a_new_controller_leaves_an_idle_host_idle():
    cluster = FakeCluster().run(10)
    cluster.replace_controller()
    assert list(cluster.run(3).owned()) == ["a", "b"]


def test_a_host_with_other_steering_never_gets_a_shard():
    cluster = FakeCluster()
    cluster.hosts["c"].steering = 1
    assert cluster.run(7).state_of("c") == State.JOINING
    cause = "its NAT or shard_key settings differ from those of a"
    assert f"host c cannot join, since {cause}" in cluster.said


def test_a_host_with_other_chains_joins_only_once_it_has_the_same():
    cluster = FakeCluster(min_hosts=3)
    cluster.hosts["c"].chains = "stale"
    assert cluster.run(7).state_of("c") == State.JOINING
    assert cluster.planner.obstacles["c"].startswith("its chains differ from those of a")
    cluster.hosts["c"].chains = "edge"
    assert len(cluster.run(3).owned()) == 3


def test_a_host_that_gets_no_copy_does_not_hold_a_drain_up():
    cluster = FakeCluster(min_hosts=3)
    cluster.hosts["c"].can_call = False
    cluster.run(3).hosts["a"].wants_drain = True
    assert cluster.run(15).owned() == {"b": SHARDS}
    assert "cluster.tls" in cluster.planner.obstacles["c"]
    cluster.hosts["c"].can_call = True
    assert list(cluster.run(65).owned()) == ["b", "c"]


def test_the_last_host_cannot_be_drained():
    cluster = FakeCluster("ab").run(3)
    cluster.hosts["a"].wants_drain = True
    assert cluster.run(2).owned() == {"b": SHARDS}
    assert not any(shard.standbys for shard in cluster.planner.map.shards)
    cluster.hosts["b"].wants_drain = True
    hosts = cluster.run(2).planner.map.hosts
    assert cluster.owned() == {"b": SHARDS}
    assert [host.drain_obstacle for host in hosts.values()] == [
        "",
        "no other host can take its shards",
    ]


@pytest.mark.parametrize(
    ("dead", "copy_at_new", "owner"),
    [
        ("old", HostStatus.COPY_SERVED, "new"),
        ("old", HostStatus.COPY_OLD, "new"),
        ("old", HostStatus.COPY_NONE, "other"),
        ("new", HostStatus.COPY_NONE, "old"),
    ],
)
def test_a_death_in_a_move_leaves_the_shard_with_the_best_copy(dead, copy_at_new, owner):
    copies = {"new": copy_at_new, "other": HostStatus.COPY_OLD, "old": HostStatus.COPY_OLD}
    statuses = {name: HostStatus(copies=[copy]) for name, copy in copies.items() if name != dead}
    moving = Shard("new", 5, ("other", "old"), former="old")
    (shard,), lost = fail_over([moving], {dead}, statuses, statuses, 6)
    assert (shard.owner, shard.since, shard.former, lost) == (owner, 6, None, 0)


@pytest.mark.parametrize("seed", range(5))
def test_skewed_shards_are_balanced_over_unequal_hosts(seed):
    loads = np.random.default_rng(seed).lognormal(size=128)
    capacities = {"a": 4.0, "b": 4.0, "c": 8.0}
    loads *= 0.9 * 16 / loads.sum()
    owners = balanced_owners(["a"] * 128, loads, capacities)
    for name, capacity in capacities.items():
        assert loads[np.array(owners) == name].sum() / capacity < 0.92
    assert balanced_owners(owners, loads * 1.01, capacities) == owners


EVENTS = st.sampled_from(["kill", "restart", "cut", "mend", "drain", "load", "controller"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(EVENTS, st.sampled_from("abcd"), st.integers(0, 12)), max_size=10))
def test_any_history_ends_with_an_owner_and_a_standby_for_each_shard(history):
    cluster = FakeCluster("abcd").run(1)
    for event, name, steps in history:
        host = cluster.hosts[name]
        match event:
            case "kill":
                cluster.kill(name)
            case "restart":
                cluster.hosts[name] = FakeHost()
            case "cut" | "mend":
                host.answers = event == "mend" and host.is_heard
            case "drain":
                host.wants_drain = not host.wants_drain
            case "load":
                cluster.load = steps / 4
            case "controller":
                cluster.replace_controller()
        cluster.run(steps / 10)
    for name, host in cluster.hosts.items():
        cluster.hosts[name] = host if host.is_heard else FakeHost()
        host.answers, host.wants_drain = True, False
    cluster.replace_controller()
    planner = cluster.run(8).planner
    assert len(planner.map.names_in(State.LIVE)) == 4
    for number, shard in enumerate(planner.map.shards):
        copies = [cluster.hosts[name].copies[number] for name in shard.standbys]
        assert HostStatus.COPY_CURRENT in copies
