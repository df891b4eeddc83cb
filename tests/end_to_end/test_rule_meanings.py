"""A rule does what it says, or `check` says that it cannot."""

import pytest
from scapy.layers.inet import TCP, UDP

from tests.support.command import drops
from tests.support.exchange import as_file, both_ways, forward, json_lines, one_chain
from tests.support.traffic import ETHER

INSIDE = ["10.0.0.0/8", "fd00::/8"]
NO_INBOUND = {"firewall": {"default": "allow", "rules": [{"deny": "inbound"}]}}


@pytest.mark.parametrize("version", [4, 6])
def test_inbound_is_what_does_not_come_from_the_inside_prefixes(flowshift, version):
    out, back = (ETHER / ip for ip in both_ways(version))
    passing = [out / UDP(sport=5000, dport=9), back / UDP(sport=9, dport=5000)]
    sent = [*passing, back / UDP(sport=9, dport=5001)]
    report, frames = forward(flowshift, one_chain(NO_INBOUND, inside=INSIDE), sent)
    assert frames == [*map(bytes, passing)]
    assert drops(report) == {"firewall_denied": 1}


def test_a_direction_that_nothing_tells_is_refused(flowshift):
    said = flowshift.refuse("check", as_file(flowshift, one_chain(NO_INBOUND)))
    assert "tell inbound from outbound" in said
    said = flowshift.refuse("check", as_file(flowshift, one_chain("monitor", match="inbound")))
    assert "only in a firewall's rules" in said


def test_a_rule_about_one_segment_decides_only_that_segment(flowshift):
    flowshift.write(
        "a.rules",
        "pass tcp any any -> any any (flags:S; sid:1;)\n"
        "drop tcp any any -> any any (dsize:4; sid:2;)\n"
        'alert tcp any any -> any any (content:"needle"; sid:3;)\n',
    )
    out = ETHER / both_ways(4)[0]
    sent = [out / TCP(sport=5000, flags="S", seq=0)] + [
        out / TCP(sport=5000, flags="A", seq=sequence) / text
        for sequence, text in ((1, b"four"), (5, b"needle"), (11, b"four"))
    ]
    ids = {"ids": {"rules": "a.rules", "log": "eve.json"}}
    report, frames = forward(flowshift, one_chain(ids), sent)
    assert frames == [bytes(sent[0]), bytes(sent[2])]
    assert drops(report) == {"ids_rule": 2}
    assert 3 in [a["alert"]["signature_id"] for a in json_lines(flowshift.folder / "eve.json")]


@pytest.mark.parametrize(
    ("rule", "segments", "forwarded"),
    [
        ("pass", [(1, "A", b"evilword"), (9, "A", b"an evilword")], [b"evilword"]),
        ("drop", [(1, "A", b"harmless"), (1, "A", b"evil"), (5, "A", b"word")], [b"evil"]),
    ],
)
def test_such_a_segment_hides_nothing_from_the_other_rules(flowshift, rule, segments, forwarded):
    flowshift.write(
        "a.rules",
        f"{rule} tcp any any -> any any (dsize:8; sid:1;)\n"
        'drop tcp any any -> any any (content:"evilword"; sid:2;)\n',
    )
    out = ETHER / both_ways(4)[0]
    sent = [out / TCP(sport=5000, flags="S", seq=0)]
    sent += (out / TCP(sport=5000, seq=at, flags=flags) / text for at, flags, text in segments)
    _, frames = forward(flowshift, one_chain({"ids": {"rules": "a.rules"}}), sent)
    assert [frame[54:] for frame in frames[1:]] == forwarded


def test_a_segment_that_was_passed_does_not_use_up_a_rule_on_headers(flowshift):
    flowshift.write(
        "a.rules",
        "pass tcp any any -> any any (flags:A; sid:1;)\n"
        "drop tcp any any -> any 80 (sid:2;)\n"
        'alert tcp any any -> any any (content:"needle"; sid:3;)\n',
    )
    out = ETHER / both_ways(4)[0]
    sent = [out / TCP(sport=5000, flags=f, seq=n) / b"." for n, f in enumerate(["A", "PA", "PA"])]
    _, frames = forward(flowshift, one_chain({"ids": {"rules": "a.rules"}}), sent)
    assert frames == [bytes(sent[0])]


@pytest.mark.parametrize(
    ("earlier", "later", "is_reached"),
    [
        ("", "tcp port 22", False),
        ("tcp", "tcp port 22", False),
        ("net 10.0.0.0/8", "src host 10.1.2.3 and udp", False),
        ("tcp port 22", "tcp", True),
        ("src net 10.0.0.0/8", "host 10.1.2.3", True),
        ("udp", "tcp", True),
    ],
)
def test_a_chain_or_rule_that_earlier_ones_hide_is_warned_of(flowshift, earlier, later, is_reached):
    rules = [{"allow": earlier or "ip or ip6"}, {"deny": later}]
    chains = [
        {"name": "a", "match": earlier, "functions": [{"firewall": {"rules": rules}}]},
        {"name": "b", "match": later, "functions": []},
    ]
    warnings = flowshift.run("check", as_file(flowshift, {"chains": chains})).stderr.splitlines()
    places = [line.split(": ")[2] for line in warnings if "is never reached" in line]
    assert len(warnings) == len(places)
    hidden = ["chains[0].functions[0].firewall.rules[1]", "chains[1]"]
    assert sorted(places) == ([] if is_reached else hidden)
