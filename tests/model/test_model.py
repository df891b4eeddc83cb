"""Searches handoff.pml exhaustively, and checks that each of its precautions is needed.

`pytest -m long` runs the larger configurations. `pytest -s` shows the number of states in each.
"""

import pytest

from tests.model import spin

# Options of options.pml.
SMALL = {
    "handoff": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 EXPIRY=1 WIRE=1",
    "classes": "HANDOFFS=1 FLOWS=2 PARKED=1 OFFLOAD=1 EXPIRY=1",
    "backlog": "HANDOFFS=1 REHOMES=1 QUEUES=2 FLOWS=2 PARKED=1 BACKLOG=1",
    "full": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 PACKETS=3 ROOM=1",
    "lossless": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 PACKETS=3 ROOM=2 LOSSLESS=1",
    "shards": "HANDOFFS=2 SHARDS=2 FLOWS=2 ROOM=1",
    "pass": "PASSES=1 HANDOFFS=1 CORES=3 FLOWS=2 NOT_IP=1 WIRE=1",
    "rehome": "REHOMES=2 QUEUES=2 FLOWS=2 NOT_IP=1 WIRE=1",
    "rehome-in-move": "REHOMES=1 HANDOFFS=1 CORES=3 QUEUES=2",
    "shared-bucket": "REHOMES=1 QUEUES=2 SHARDS=2 FLOWS=2",
    "split-shard": "REHOMES=1 QUEUES=2 BUCKETS=2 FLOWS=2",
    "late": "REHOMES=1 HANDOFFS=1 QUEUES=2 NIC=LATE",
    "random": "REHOMES=1 HANDOFFS=1 QUEUES=2 NIC=RANDOM",
}
LONG = {
    "three-cores": "HANDOFFS=3 CORES=3 QUEUES=2 OFFLOAD=1 EXPIRY=1 WIRE=1",
    "classes-on-the-wire": "HANDOFFS=1 QUEUES=2 FLOWS=2 PARKED=1 OFFLOAD=1 WIRE=1",
    "classes-in-rehome": "HANDOFFS=1 REHOMES=1 QUEUES=2 FLOWS=2 PARKED=1",
    "backlog-offloaded": "HANDOFFS=1 CORES=3 FLOWS=2 PARKED=1 OFFLOAD=1 BACKLOG=1 PACKETS=3",
    "classes-twice": "HANDOFFS=2 FLOWS=2 PARKED=1 OFFLOAD=1 EXPIRY=1 PACKETS=3",
    "shards-offloaded": "HANDOFFS=2 SHARDS=2 FLOWS=2 QUEUES=2 OFFLOAD=1",
    "pass-two-queues": "PASSES=2 HANDOFFS=2 CORES=3 QUEUES=2 WIRE=1",
    "shared-bucket-in-move": "REHOMES=1 HANDOFFS=1 QUEUES=2 SHARDS=2 FLOWS=2 PACKETS=3",
    "split-shard-in-move": "REHOMES=1 HANDOFFS=1 QUEUES=2 BUCKETS=2 FLOWS=2",
    "lossless-rehome": "REHOMES=1 HANDOFFS=1 QUEUES=2 PACKETS=3 ROOM=2 LOSSLESS=1",
    "all-changes": "REHOMES=1 HANDOFFS=1 PASSES=1 QUEUES=2 OFFLOAD=1 ROOM=1",
}

# For each: a configuration that passes without it, and a property that it breaks.
MUTATIONS = {
    "NO_MARK": ("handoff", "EXCLUSIVE_TABLE"),
    "NO_ACK": ("handoff", "EXCLUSIVE_STATE"),
    "NO_PRIORITY_FENCE": ("classes", "EXCLUSIVE_STATE"),
    "EARLY_RELEASE": ("classes", "EXCLUSIVE_STATE"),
    "LATE_GRANT": ("backlog", "PRIORITY_PASSES"),
    "NO_HOLD": ("handoff", "EXCLUSIVE_STATE"),
    "NO_OWN_FENCE": ("classes", "EXCLUSIVE_STATE"),
    "NO_TX_WAIT": ("handoff", "IN_WIRE_ORDER"),
    "OVERTAKE": ("handoff", "IN_ORDER"),
    "OVERLAP": ("handoff", "EXCLUSIVE_TABLE"),
    "DROP_MARK": ("full", "ALL_FINISHED"),
    "NO_ALLOWANCE": ("lossless", "NOTHING_LOST"),
    "EARLY_FREE": ("handoff", "ENTRY_ALIVE"),
    "SWEEP_HOLDING": ("handoff", "EXCLUSIVE_TABLE"),
    "PASS_NO_RINGS": ("pass", "IN_ORDER"),
    "PASS_NO_TX": ("pass", "IN_WIRE_ORDER"),
    "PASS_IN_MOVE": ("pass", "EXCLUSIVE_TABLE"),
    "NO_ARM": ("rehome", "IN_ORDER"),
    "NO_GRACE": ("rehome", "IN_ORDER"),
    "NO_DRAIN": ("rehome", "IN_ORDER"),
    "DRAIN_NO_RINGS": ("rehome", "IN_ORDER"),
    "DRAIN_NO_TX": ("rehome", "IN_WIRE_ORDER"),
    "RELEASE_IN_MOVE": ("rehome-in-move", "IN_ORDER"),
    "BUCKET_OVERTAKE": ("rehome", "IN_ORDER"),
}

MODEL = spin.Model("handoff.pml", SMALL, LONG)


@pytest.fixture(scope="session")
def verifier(tmp_path_factory):
    return MODEL.verifiers(tmp_path_factory)


@pytest.mark.parametrize("name", MODEL.configurations())
def test_every_property_holds(name, verifier):
    result = verifier(name).search()
    assert result.passed, result.output
    print(f"{name}: {result.states:,} states")


def test_no_run_goes_on_forever(tmp_path):
    """So the checks at rest apply to every run. Nothing is labelled progress: any cycle fails."""
    options = "HANDOFFS=1 PASSES=1 REHOMES=1 PACKETS=1"
    result = spin.Verifier(tmp_path, "handoff.pml", options, cycles=True).search()
    assert result.passed, result.output


@pytest.mark.parametrize("mutation", MODEL.mutations(MUTATIONS))
def test_mutation_is_caught(mutation, verifier):
    name, broken = MUTATIONS[mutation]
    result = verifier(name).search(mutation, broken)
    assert result.found_counterexample, result.output


@pytest.mark.xdist_group("handoff.pml-handoff")
def test_a_search_checks_the_chosen_property_or_all(verifier):
    search = verifier("handoff").search
    assert search("NO_TX_WAIT", "ALL").found_counterexample
    assert search("NO_TX_WAIT", "IN_ORDER").passed


def test_every_mutation_is_tried():
    assert spin.declared_mutations("options.pml") == list(MUTATIONS)
