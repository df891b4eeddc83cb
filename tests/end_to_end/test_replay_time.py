"""Flows age by the capture's clock, or by the schedule, and never by the machine's speed."""

import pytest
from scapy.layers.inet import TCP, UDP

from tests.support.command import CHURN, drops
from tests.support.exchange import both_ways, forward, json_lines, one_chain
from tests.support.traffic import ETHER

OUT, BACK = (ETHER / ip for ip in both_ways(4))
REQUEST, REPLY = OUT / UDP(sport=5000, dport=9), BACK / UDP(sport=9, dport=5000)


def guarded(timeout):
    firewall = {"firewall": {"rules": [{"allow": "dst port 9"}], "udp_timeout": timeout}}
    return one_chain(firewall, {"monitor": {"export": "records.jsonl", "active_timeout": "1h"}})


@pytest.mark.both_hosts
@pytest.mark.parametrize("options", [(), CHURN, ("--rate", "10000x")], ids=["max", "churn", "fast"])
def test_a_reply_after_the_timeout_is_refused_however_fast_the_replay(flowshift, options):
    report, _ = forward(
        flowshift, guarded("5min"), [REQUEST, REPLY, REPLY], *options, seconds=[0, 299, 600]
    )
    assert drops(report) == {"firewall_denied": 1}
    (record,) = json_lines(flowshift.folder / "records.jsonl")
    assert (record["end_reason"], record["reply_packets"]) == ("idle", 1)


def test_a_slow_replay_ends_no_flow_early(flowshift):
    options = ("--rate", "0.01x")
    report, _ = forward(flowshift, guarded("10ms"), [REQUEST, REPLY], *options, seconds=[0, 0.003])
    assert not drops(report)


@pytest.mark.parametrize("mode", [(), ("--simulate",)], ids=["measured", "simulated"])
@pytest.mark.parametrize(("rate", "dropped"), [("1kpps", 0), ("10pps", 1)])
def test_a_retimed_replay_goes_by_its_schedule(flowshift, mode, rate, dropped):
    options = ("--rate", rate, *mode)
    report, _ = forward(flowshift, guarded("50ms"), [REQUEST, REPLY], *options, seconds=[0, 600])
    assert sum(drops(report).values()) == dropped


def connection(port, origin):
    out, back = (OUT, port, 80), (BACK, 80, port)
    steps = (out, "S", 0), (back, "SA", 0), (out, "A", 1), (out, "FA", 1), (back, "FA", 1)
    return [
        ip / TCP(sport=sport, dport=dport, flags=flags, seq=origin + step, ack=origin + 1)
        for (ip, sport, dport), flags, step in steps
    ]


def test_each_connection_is_one_flow_while_shards_move(flowshift):
    sent = [bytes(packet) for packet in connection(5000, 1)]
    ported = [
        frame.replace(b"\x13\x88", port.to_bytes(2)) for port in range(6000, 9000) for frame in sent
    ]
    config = one_chain({"synthetic": {"cost": "2us"}})
    report, _ = forward(flowshift, config, ported, "--simulate", *CHURN)
    assert report["moves"]["ratio"] > 0
    assert report["flows"] == 3000


def test_a_connection_that_was_replaced_gives_its_entry_back(flowshift):
    sent = [packet for number in range(200) for packet in connection(5000, number * 10**7)]
    report, _ = forward(
        flowshift, {**one_chain("monitor"), "worker": {"max_flows": 128}}, sent, "--cores", 1
    )
    assert (report["flows"], drops(report)) == (200, {})
