"""The IDS as an operator runs it, with the example rules."""

import json
import random
from collections import Counter

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP

from tests.support import corpus, traffic
from tests.support.captures import whole, write_pcap
from tests.support.command import CHURN, ROOT, Flowshift, drops

EXAMPLE = ROOT / "configs/example.rules"
INSIDE, OUTSIDE = "10.0.0.1", "198.51.100.7"

# For each TCP rule with a pattern: client, server, server's port, request and response.
CONVERSATIONS = {
    1000002: (OUTSIDE, INSIDE, 80, b"GET /${JNDI:ldap://a/b} HTTP/1.1\r\n", b""),
    1000003: (OUTSIDE, INSIDE, 80, b"GET / HTTP/1.1\r\nCookie: () { :; }; id\r\n", b""),
    1000004: (OUTSIDE, INSIDE, 80, b"GET /../../../etc/passwd HTTP/1.1\r\n", b"No."),
    1000005: (OUTSIDE, INSIDE, 80, b"GET /?q=1+UNION%20all+Select+2 HTTP/1.1\r\n", b"No."),
    1000006: (INSIDE, OUTSIDE, 80, b"GET / HTTP/1.1\r\nauthorization: basic YTpi\r\n", b""),
    1000007: (OUTSIDE, INSIDE, 4444, b"id\n", b"uid=0(root) gid=0(root)\n"),
    1000008: (
        *(INSIDE, OUTSIDE, 80, b"GET /a.png HTTP/1.1\r\n"),
        b"Content-Type: image/png\r\n\r\nMZ..This program cannot be run in DOS mode",
    ),
    1000012: (INSIDE, OUTSIDE, 22, b"SSH-1.5-old\r\n", b""),
    1000013: (OUTSIDE, INSIDE, 445, b"\0\0\0\x2f\xffSMBr", b""),
}
HARMLESS = [
    (OUTSIDE, INSIDE, 80, b"GET /${jndi}/../select+union HTTP/1.1\r\n", b"uid=0(toor)"),
    ("192.0.2.250", INSIDE, 80, b"GET /${jndi:ldap://a/b} HTTP/1.1\r\n", b""),
]
DROP_RULES = {1000002, 1000003, 1000013}


def configure(flowshift, log, rules=EXAMPLE):
    chain = {"name": "edge", "functions": [{"ids": {"rules": str(rules), "log": log}}]}
    return flowshift.write("ids.yaml", json.dumps({"chains": [chain]}))


def alerts_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def converse(chance, port, client, server, server_port, request, response):
    """A connection's frames, with each message cut small, shuffled and partly sent twice."""
    up = traffic.ETHER / IP(src=client, dst=server) / TCP(sport=port, dport=server_port)
    down = traffic.ETHER / IP(src=server, dst=client) / TCP(sport=server_port, dport=port)

    def segment(headers, flags, sequence, acknowledged, data=b""):
        packet = headers / data
        packet[TCP].flags, packet[TCP].seq, packet[TCP].ack = flags, sequence, acknowledged
        return whole(bytes(packet))

    frames = [segment(up, "S", 0, 0), segment(down, "SA", 0, 1), segment(up, "A", 1, 1)]
    for headers, message, acknowledged in (up, request, 1), (down, response, 1 + len(request)):
        pieces = [
            segment(headers, "A", 1 + start, acknowledged, message[start : start + 5])
            for start in range(0, len(message), 5)
        ]
        pieces += pieces[::4]
        frames += chance.sample(pieces, len(pieces))
    return frames


@pytest.mark.both_hosts
def test_every_example_rule_alerts_alike_on_one_core_and_under_churn(flowshift):
    chance = random.Random(1)
    copies = 2
    talks = [*CONVERSATIONS.values(), *HARMLESS] * copies
    flows = [converse(chance, 2000 + i, *talk) for i, talk in enumerate(talks)]
    outbound = traffic.ETHER / IP(src=INSIDE, dst=OUTSIDE)
    singles = {
        1000009: outbound / UDP(sport=2000, dport=53) / (bytes(12) + b"\1a\5onion\0"),
        1000010: outbound / ICMP() / bytes(1200),
        1000011: traffic.ETHER / IP(src=OUTSIDE, dst=INSIDE) / TCP(sport=1999, flags="FPU"),
    }
    flows += [[whole(packet)] for packet in singles.values()]
    turns = [flow for flow in flows for _ in flow]
    chance.shuffle(turns)
    trace = write_pcap(flowshift.folder / "in.pcap", [flow.pop(0) for flow in turns])

    alone = flowshift.replay(configure(flowshift, "alone.json"), trace, "--cores", 1)
    alerts = alerts_in(flowshift.folder / "alone.json")
    found = Counter(alert["alert"]["signature_id"] for alert in alerts)
    assert found == dict.fromkeys(CONVERSATIONS, copies) | dict.fromkeys(singles, 1)
    assert drops(alone)["ids_rule"] == copies * len(DROP_RULES)

    # Slowly, so that many moves fall between the segments of each connection.
    churned = flowshift.replay(configure(flowshift, "churn.json"), trace, *CHURN, "--rate", "1kpps")
    assert churned["moves"]["shard"] > 0
    churned_alerts = alerts_in(flowshift.folder / "churn.json")
    assert sorted(churned_alerts, key=json.dumps) == sorted(alerts, key=json.dumps)
    assert churned["functions"] == alone["functions"]
    assert drops(churned) == drops(alone)


def test_check_names_the_file_and_line_of_each_rule_that_it_leaves_out(flowshift):
    flowshift.write("local.rules", "alert tcp any any -> any 23 (sid:1;)\n\nalert tls any any\n")
    result = flowshift.run("check", configure(flowshift, "eve.json", "local.rules"))
    assert "local.rules:3: a rule must end with its options" in result.stderr
    assert not (flowshift.folder / "eve.json").exists()

    flowshift.write("local.rules", "# Nothing yet.\n")
    assert "local.rules has no usable rule" in flowshift.refuse("check", "ids.yaml")


@corpus.needed
def test_real_traffic_alerts_alike_on_one_core_and_under_churn(flowshift):
    rules = flowshift.write(
        "web.rules",
        """
        alert tcp any any -> any any (content:"GET /"; content:"|0d 0a 0d 0a|"; distance:0; sid:1;)
        alert ip any any -> any any (pcre:"/[a-z]{4}[.]com/"; sid:2;)
        """,
    )
    logs = []
    for log, options in ("alone.json", ("--cores", 1)), ("churn.json", CHURN):
        flowshift.replay(configure(flowshift, log, rules), corpus.FOLDER / "web.pcap", *options)
        logs.append(sorted((flowshift.folder / log).read_text().splitlines()))
    assert logs[0]
    assert logs[0] == logs[1]


def test_compiled_patterns_are_cached_and_a_damaged_cache_changes_nothing(tmp_path):
    cache = tmp_path / "cache/flowshift/ids"
    packet = traffic.ETHER / IP(src=INSIDE, dst=OUTSIDE) / UDP(sport=1, dport=2) / b"word 17."

    def alerted(first_sid):
        rule = 'alert udp any any -> any any (content:"word {}."; sid:{};)\n'
        rules = flowshift.write(
            "a.rules", "".join(rule.format(n, first_sid + n) for n in range(20))
        )
        report = flowshift.replay(configure(flowshift, "eve.json", rules), trace, "--cores", 1)
        return [name for name in report["functions"]["edge/ids"] if name.startswith("rule_")]

    with Flowshift(tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache")) as flowshift:
        trace = write_pcap(tmp_path / "in.pcap", [whole(packet)])
        assert alerted(100) == ["rule_1:117"]
        [entry] = cache.iterdir()
        written, whole_entry = entry.stat().st_ino, entry.read_bytes()
        assert alerted(200) == ["rule_1:217"]
        assert entry.stat().st_ino == written

        entry.write_bytes(whole_entry[:500] + bytes(500) + whole_entry[1000:])
        assert alerted(100) == ["rule_1:117"]
        assert entry.stat().st_ino != written
