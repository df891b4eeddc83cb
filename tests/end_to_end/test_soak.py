"""Two hundred million packets on real threads, while everything that can move does."""

import pytest

from tests.support.command import CHURN, NAT, drops

PACKETS = 1_000_000
LOOPS = 200


@pytest.mark.long
def test_nothing_is_lost_or_reordered(flowshift):
    trace = flowshift.generate("--packets", PACKETS, "--flows", 20_000, "--zipf", 1, "--size", 64)
    report = flowshift.replay(NAT, trace, *CHURN, "--loops", LOOPS)
    print({key: report[key] for key in ("duration_s", "moves", "offloaded_packets")})
    assert report["packets"]["out"] == PACKETS * LOOPS
    assert report["functions"]["edge/monitor"]["packets"] == PACKETS * LOOPS
    assert not drops(report)
    assert report["reordered"] == 0
    assert report["moves"]["shard"] >= 100_000
