"""The race against the peers must notice a contender that skips work."""

import pytest

from flowshift.experiments.peers.feed import Duty, Score, fault_in

HONEST = Score(cpu_ns=1, sent=10_000, inspected=100, translated=100, balanced=100)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"sent": 9000}, "sent 9,000 of 10,000 packets"),
        ({"sent": 10_001}, "sent 10,001 of 10,000 packets"),
        ({"translated": 99}, "translated 99 of 100 packets"),
        ({"balanced": 0}, "balanced 0 of 100 packets"),
    ],
)
def test_a_contender_that_skips_work_is_caught(change, fault):
    duty = Duty(translates=True, balances=True)
    assert fault_in(HONEST._replace(**change), 10_000, duty) == fault
