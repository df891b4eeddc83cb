"""Replays a few packets, and gives back what came out."""

import json

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6

from tests.support.captures import read_capture, whole, write_pcap


def one_chain(*functions, **keys):
    return {"chains": [{"name": "edge", "functions": functions, **keys}]}


def as_file(flowshift, config):
    is_file = not isinstance(config, dict)
    return config if is_file else flowshift.write("config.yaml", json.dumps(config))


def forward(flowshift, config, packets, *options, seconds=None):
    """The report and the frames. `config` is a file, or what one would hold."""
    trace = write_pcap(flowshift.folder / "in.pcap", [*map(whole, packets)], seconds=seconds)
    report = flowshift.replay(as_file(flowshift, config), trace, "--out", "out.pcap", *options)
    return report, [packet.data for packet in read_capture(flowshift.folder / "out.pcap")]


def both_ways(version):
    """The IP headers of a request from an inside host, and of its reply."""
    ip, inside, outside = {
        4: (IP, "10.0.0.1", "198.51.100.1"),
        6: (IPv6, "fd00::1", "2001:db8::2"),
    }[version]
    return ip(src=inside, dst=outside), ip(src=outside, dst=inside)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
