"""Flow records, as a collector reads them."""

import json
import socket
import struct
import subprocess
from collections import Counter
from datetime import datetime
from xml.etree import ElementTree

import pytest
from scapy.layers.inet import ICMP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest

from tests.support import tools, traffic
from tests.support.captures import whole, write_pcap
from tests.support.command import CHURN
from tests.support.exchange import both_ways, forward, json_lines

REASONS = {"idle": 1, "active": 2, "closed": 3, "shutdown": 4, "evicted": 5}


def config_with(flowshift, *monitors):
    functions = [{"monitor": {"active_timeout": "2ms", **monitor}} for monitor in monitors]
    chain = {"name": "edge", "functions": functions}
    return flowshift.write("monitor.yaml", json.dumps({"chains": [chain]}))


def test_records_add_up_to_the_input_and_do_not_depend_on_moves(flowshift):
    packets, size = 200_000, 100
    trace = flowshift.generate("--packets", packets, "--flows", 300, "--size", size)
    flowshift.replay(config_with(flowshift, {"export": "alone.jsonl"}), trace, "--cores", 1)
    report = flowshift.replay(config_with(flowshift, {"export": "churned.jsonl"}), trace, *CHURN)

    assert report["moves"]["shard"] > 0
    assert report["functions"]["edge/monitor"]["log_lost"] == 0
    alone, churned = (flowshift.folder / name for name in ("alone.jsonl", "churned.jsonl"))
    assert sorted(alone.read_text().splitlines()) == sorted(churned.read_text().splitlines())
    records = json_lines(churned)
    assert len(records) > 10 * report["flows"]
    assert sum(record["packets"] + record["reply_packets"] for record in records) == packets
    assert sum(record["bytes"] + record["reply_bytes"] for record in records) == packets * size


def conversations():
    """Over IPv4 and IPv6: TCP that is answered, and UDP that is not."""
    for ip in (traffic.IPV4, traffic.IPV6):
        back = type(ip)(src=ip.dst, dst=ip.src)
        for port in range(2000, 2020):
            yield ip / TCP(sport=port, dport=80, flags="S")
            yield back / TCP(sport=80, dport=port, flags="RA") / bytes(port - 2000)
            yield from [ip / UDP(sport=port % 3 + 1, dport=9)] * 10


def as_ipfix(record):
    """For each direction that had packets, the fields that tshark should show, in order."""
    version = "v6" if ":" in record["source"] else ""
    first, last = (datetime.fromisoformat(record[key]) for key in ("first", "last"))
    for way, source, destination in (
        ("", "source", "destination"),
        ("reply_", "destination", "source"),
    ):
        flags = sum(1 << "FSRPAUEC".index(flag) for flag in record[way + "tcp_flags"])
        fields = [
            (f"srcaddr{version}", record[source]),
            (f"dstaddr{version}", record[destination]),
            ("srcport", record[f"{source}_port"]),
            ("dstport", record[f"{destination}_port"]),
            ("protocol", record["protocol"]),
            ("flow_end_reason", REASONS[record["end_reason"]]),
            ("abstimestart", f"{first:%S.%f}"[:6]),
            ("abstimeend", f"{last:%S.%f}"[:6]),
            ("packets", record[way + "packets"]),
            ("octets", record[way + "ip_bytes"]),
            ("layer2_octet_delta_count", record[way + "bytes"]),
            ("tcpflags", f"{flags:#06x}"),
        ]
        if record[way + "packets"]:
            yield tuple((f"cflow.{name}", str(value)) for name, value in fields)


def read_with_tshark(path):
    """The records and the complaints."""
    command = [tools.require("tshark"), "-n", "-r", path, "-T", "pdml"]
    tree = ElementTree.fromstring(subprocess.run(command, capture_output=True, check=True).stdout)
    fields = list(tree.iter("field"))
    flows = [field for field in fields if field.get("show", "").startswith("Flow ")]
    complaints = [
        field.get("show") for field in fields if field.get("name") == "_ws.expert.message"
    ]
    return Counter(tuple(shown(flow)) for flow in flows), complaints


def shown(flow):
    for field in flow:
        if field.get("name") == "cflow.timedelta":
            yield from ((time.get("name"), time.get("show").split(":")[2][:6]) for time in field)
        else:
            yield field.get("name"), field.get("show")


def datagram_capture(path, messages):
    headers = traffic.ETHER / traffic.IPV4 / UDP(sport=50000, dport=4739)
    return write_pcap(path, [whole(headers / message) for message in messages])


def received_by(collector):
    collector.setblocking(False)
    messages = []
    with pytest.raises(BlockingIOError):
        while True:
            messages.append(collector.recv(65536))
    return messages


def test_tshark_reads_in_ipfix_what_json_says(flowshift):
    folder = flowshift.folder
    trace = write_pcap(folder / "in.pcap", [whole(traffic.ETHER / p) for p in conversations()])
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        config = config_with(
            flowshift,
            {"export": "records.jsonl"},
            {"export": "records.ipfix", "format": "ipfix"},
            {"export": f"udp://127.0.0.1:{collector.getsockname()[1]}", "format": "ipfix"},
        )
        flowshift.replay(config, trace, *CHURN)
        messages = received_by(collector)

    expected = Counter(way for r in json_lines(folder / "records.jsonl") for way in as_ipfix(r))
    assert expected.total() > 46
    assert max(map(len, messages)) <= 1232
    assert read_with_tshark(folder / "records.ipfix") == (expected, [])
    assert read_with_tshark(datagram_capture(folder / "udp.pcap", messages)) == (expected, [])

    messages[-1] = messages[-1][:8] + struct.pack(">I", 999) + messages[-1][12:]
    _, complaints = read_with_tshark(datagram_capture(folder / "udp.pcap", messages))
    assert "sequence" in complaints[0]


def test_ipfix_has_each_directions_icmp_type(flowshift):
    (out, back), (out6, back6) = both_ways(4), both_ways(6)
    sent = [out / ICMP(id=7), back / ICMP(type=0, id=7), back / ICMP(type=3, code=13)]
    sent += out6 / ICMPv6EchoRequest(id=7), back6 / ICMPv6EchoReply(id=7)
    config = config_with(flowshift, {"export": "records.ipfix", "format": "ipfix"})
    forward(flowshift, config, [traffic.ETHER / each for each in sent])
    records, complaints = read_with_tshark(flowshift.folder / "records.ipfix")
    kinds = [[int(value, 0) for name, value in each if ".icmp" in name] for each in records]
    assert (sorted(kinds), complaints) == ([[0], [128, 0], [129, 0], [0x030D], [0x0800]], [])


def test_records_that_a_full_disk_refuses_are_counted(flowshift):
    trace = flowshift.generate("--packets", 50, "--flows", 50)
    config = config_with(flowshift, {"export": "/dev/full"})
    flowshift.run("replay", config, trace, "--json", "report.json", status=1)
    counters = flowshift.report()["functions"]["edge/monitor"]
    assert counters["log_lost"] == counters["flows"] > 0
