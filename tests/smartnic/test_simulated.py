"""Whole replays with the simulator's SmartNIC."""

import pytest

from flowshift.controller.config import ConfigError, load_config
from tests.support.command import NAT, drops


def with_nic(flowshift, settings):
    return flowshift.write("nic.yaml", f"{NAT.read_text()}smartnic: {{{settings}}}\n")


def test_the_controller_fills_the_nic_up_to_its_rate_and_no_packet_changes(flowshift):
    trace = flowshift.generate("--packets", 200_000, "--flows", 5000, "--zipf", 1.1, "--size", 64)
    options = (trace, "--simulate", "--rate", "50kpps", "--cores", 1, "--out")
    assert flowshift.replay(NAT, *options, "plain.pcap")["smartnic"] is None
    report = flowshift.replay(
        with_nic(flowshift, "mode: Hardware, table: 50, rate: 20kpps"), *options, "nic.pcap"
    )
    nic = report["smartnic"]
    assert not drops(report)
    assert 0.7 < nic["forwarded_packets"] / (20_000 * report["duration_s"]) < 0.91
    assert nic["forwarded_packets"] + nic["tagged_packets"] > 0.55 * 200_000
    assert nic["insertions"] < 2 * 50
    assert report["functions"]["edge/monitor"]["packets"] == 200_000

    def records(name):
        content = (flowshift.folder / name).read_bytes()
        return sorted(content[at : at + 80] for at in range(24, len(content), 80))

    is_same = records("plain.pcap") == records("nic.pcap")
    assert is_same


def test_a_replay_on_real_threads_has_no_nic_and_says_so(flowshift):
    report = flowshift.replay(with_nic(flowshift, ""), flowshift.generate("--packets", 100))
    assert (report["smartnic"]["backend"], report["packets"]["out"]) == (None, 100)
    assert any(line.endswith("the cores do all the work") for line in report["warnings"])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("mode: hybird", "did you mean 'hybrid'"),
        ("rate: 10Gbps", "smartnic.rate: expected a rate from 1pps"),
        ("rate: max", "smartnic.rate: expected a rate from 1pps"),
        ("table: 65537", "smartnic.table: must be at most 65536"),
    ],
)
def test_bad_settings_are_refused(flowshift, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config(with_nic(flowshift, settings))
