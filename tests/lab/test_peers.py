"""The race against the peers must notice a contender that skips work."""

import pytest

from flowshift.experiments.peers.feed import Duty, Score, fault_in

HONEST = Score(
    cpu_ns=1,
    due=10_000,
    sent=10_000,
    requests=100,
    translated=100,
    balanced=100,
    lost_replies=0,
    leaked=0,
    wrong_checksums=0,
)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"sent": 9000}, "sent 9,000 of 10,000 packets"),
        ({"sent": 10_001}, "sent 10,001 of 10,000 packets"),
        ({"translated": 99}, "translated 99 of 100 packets"),
        ({"balanced": 0}, "balanced 0 of 100 packets"),
        ({"lost_replies": 1}, "sent 1 replies to the wrong place"),
        ({"leaked": 2}, "sent 2 packets that it should have denied"),
        ({"wrong_checksums": 3}, "sent 3 packets with a wrong checksum"),
    ],
)
def test_a_contender_that_skips_work_is_caught(change, fault):
    duty = Duty(translates=True, balances=True)
    assert fault_in(HONEST._replace(**change), duty) == fault
