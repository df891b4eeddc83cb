"""Searches cluster.pml exhaustively, and checks that each of its precautions is needed.

`pytest -m long` runs the larger configurations. `pytest -s` shows the number of states in each.
"""

import pytest

from tests.model import spin

# Options of cluster/options.pml.
SMALL = {
    "move": "STANDBYS=1",
    "lossy": "LOSSY=1 STANDBYS=1 PACKETS=1",
    "break": "BREAKS=1 STANDBYS=1 PACKETS=1",
    "death": "FAULT=DEATH PACKETS=1",
    "owner-cut-off": "FAULT=CUT_OFF OWNER_FAILS=1 STANDBYS=1 PACKETS=1",
}
LONG = {
    "three-packets": "PACKETS=3",
    "two-moves": "MOVES=2",
    "lossy-two-packets": "LOSSY=1",
    "lossy-break": "LOSSY=1 BREAKS=1 STANDBYS=1 PACKETS=1",
    "there-and-back": "MOVES=2 BREAKS=1 STANDBYS=1 PACKETS=1",
    "death-two-packets": "FAULT=DEATH",
    "death-two-moves": "FAULT=DEATH MOVES=2 STANDBYS=1 PACKETS=1",
    "lossy-death": "FAULT=DEATH LOSSY=1 PACKETS=1",
    "cut-off": "FAULT=CUT_OFF PACKETS=1",
    "lossy-cut-off": "FAULT=CUT_OFF OWNER_FAILS=1 LOSSY=1 STANDBYS=1 PACKETS=1",
}

# For each: a configuration that passes without it, and a property that it breaks.
MUTATIONS = {
    "NO_READY": ("break", "ONE_REDIRECT"),
    "NO_EXPECT": ("move", "IN_ORDER"),
    "NO_SWITCHED": ("move", "IN_ORDER"),
    "HELLO_OVERTAKES": ("move", "IN_ORDER"),
    "NO_DRAIN": ("move", "IN_ORDER"),
    "EARLY_GRANT": ("move", "EXACT_STATE"),
    "NO_GRANT": ("move", "ONE_SERVER"),
    "OVERTAKE": ("move", "IN_ORDER"),
    "HELLO_ONCE": ("lossy", "ALL_FINISHED"),
    "GRANT_ONCE": ("break", "NOTHING_HELD"),
    "GRANT_UNCOPIED": ("break", "EXACT_STATE"),
    "NO_MAP_WAIT": ("move", "ALL_FINISHED"),
    "WAIT_FOR_DEAD": ("death", "ALL_FINISHED"),
    "ANY_HEIR": ("death", "ONE_SERVER"),
    "STANDBY_PURGES": ("death", "STATE_SURVIVES"),
    "NO_FENCE": ("owner-cut-off", "OWNER_SERVES"),
    "FENCED_SERVES": ("owner-cut-off", "FENCE_HOLDS"),
    "STALE_RECORDS": ("owner-cut-off", "NO_OVERWRITE"),
    "OLD_EPOCH": ("there-and-back", "EXACT_STATE"),
}

MODEL = spin.Model("cluster.pml", SMALL, LONG)


@pytest.fixture(scope="session")
def verifier(tmp_path_factory):
    return MODEL.verifiers(tmp_path_factory)


@pytest.mark.parametrize("name", MODEL.configurations())
def test_every_property_holds(name, verifier):
    result = verifier(name).search()
    assert result.passed, result.output
    print(f"{name}: {result.states:,} states")


@pytest.mark.long
@pytest.mark.parametrize("options", ["LOSSY=1 BREAKS=1", "FAULT=CUT_OFF"])
def test_no_run_goes_on_forever(options, tmp_path):
    """So the checks at rest apply to every run. Nothing is labelled progress: any cycle fails."""
    options += " STANDBYS=1 PACKETS=1"
    result = spin.Verifier(tmp_path, "cluster.pml", options, large=True, cycles=True).search()
    assert result.passed, result.output


@pytest.mark.parametrize("mutation", MODEL.mutations(MUTATIONS))
def test_mutation_is_caught(mutation, verifier):
    name, broken = MUTATIONS[mutation]
    result = verifier(name).search(mutation, broken)
    assert result.found_counterexample, result.output


def test_every_mutation_is_tried():
    assert spin.declared_mutations("cluster/options.pml") == list(MUTATIONS)
