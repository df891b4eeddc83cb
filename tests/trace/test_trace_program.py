"""flowshift-trace, run as the command line runs it."""

import gzip
import hashlib
import json
import struct
import subprocess
from collections import Counter
from ipaddress import ip_address, ip_network

import pytest

from tests.support import corpus, tools
from tests.trace.program import report, run

ETHERNET = bytes(12) + b"\x08\x00"
RAW_IP = 101


def pcap(frames, link_type=1):
    """A capture with one frame a second."""
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
    return header + b"".join(
        struct.pack("<IIII", second, 0, len(frame), len(frame)) + frame
        for second, frame in enumerate(frames)
    )


def ipv4(source, destination, ports, protocol=17, fragment=0, length=40):
    """Forty bytes between two hosts of 10.0.0.0/24."""
    addresses = bytes([10, 0, 0, source, 10, 0, 0, destination])
    header = struct.pack("!BBHHHBBH", 0x45, 0, length, 7, fragment, 64, protocol, 0) + addresses
    return header + struct.pack("!HH", *ports) + bytes(16)


@pytest.mark.parametrize(
    ("capture", "packets"),
    [pytest.param(*each, id=each[0].name) for each in corpus.packet_counts().items()],
)
def test_real_captures_read_the_same_plain_and_compressed(capture, packets, tmp_path):
    compressed = tmp_path / "no-extension"
    compressed.write_bytes(gzip.compress(capture.read_bytes(), compresslevel=1))
    info = report("info", capture)
    assert info["packets"] == packets
    assert info["ipv4"] + info["ipv6"] + info["non_ip"] + info["malformed"] == packets
    assert report("info", compressed) == info


def test_info_counts_connections_and_kinds(tmp_path):
    datagrams = [
        ipv4(1, 2, (1000, 53)),
        ipv4(2, 1, (53, 1000)),  # The reply.
        ipv4(1, 2, (1000, 53), fragment=0x2000),
        ipv4(1, 2, (9, 9), fragment=3),  # A later fragment, whose bytes are not ports.
        ipv4(1, 2, (53, 1000)),
        ipv4(1, 2, (1000, 53), protocol=6),
        ipv4(1, 2, (0x0800, 0), protocol=1),
        ipv4(1, 2, (1000, 53), length=5),
    ]
    arp = bytes(12) + b"\x08\x06" + bytes(40)
    trace = tmp_path / "kinds.pcap"
    trace.write_bytes(pcap([*(ETHERNET + datagram for datagram in datagrams), arp]))
    expected = {
        "version": 1,
        "packets": 9,
        "bytes": 486,
        "captured_bytes": 486,
        "flows": 4,
        "duration_s": 8,
        "mean_pps": 9 / 8,
        "mean_bps": 486,
        "ipv4": 7,
        "ipv6": 0,
        "non_ip": 1,
        "malformed": 1,
        "tcp": 1,
        "udp": 5,
        "icmp": 1,
    }
    assert expected.items() <= report("info", trace).items()


def test_the_link_type_does_not_change_the_summary(tmp_path):
    summaries = []
    for link_type, header in {1: ETHERNET, 12: b"", RAW_IP: b"", 113: bytes(2) + ETHERNET}.items():
        trace = tmp_path / f"{link_type}.pcap"
        trace.write_bytes(pcap([header + ipv4(1, i % 5, (1, 2)) for i in range(10)], link_type))
        summaries.append(report("info", trace))
    assert summaries[0]["flows"] == 5
    assert summaries == [summaries[0]] * 4


def test_bytes_follow_the_record_and_not_the_ip_length(tmp_path):
    trace = tmp_path / "hidden.pcap"
    trace.write_bytes(pcap([ipv4(1, 2, (1, 2), length=1500)], RAW_IP))
    info = report("info", trace)
    assert (info["bytes"], info["flows"], info["malformed"]) == (54, 1, 0)


def test_a_cut_capture_warns_and_counts_its_whole_packets(tmp_path):
    trace = tmp_path / "cut.pcap"
    trace.write_bytes(pcap([ipv4(1, 2, (1, 2))] * 3, RAW_IP)[:-1])
    result = run("info", trace)
    assert result.returncode == 0
    assert json.loads(result.stdout)["packets"] == 2
    assert result.stderr.startswith(f"warning: {trace}: truncated")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"some text", "not a pcap"), (pcap([], 105), "105 (IEEE802_11)")],
)
def test_an_unusable_file_exits_2_with_one_line(content, cause, tmp_path):
    trace = tmp_path / "bad.pcap"
    trace.write_bytes(content)
    result = run("info", trace)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"{trace}: ")
    assert cause in line.removeprefix(str(trace))


@pytest.mark.parametrize(
    ("options", "packets", "seconds"),
    [
        ([], 100_000, 0.1),
        (["--packets", 0], 0, 0),
        (["--packets", 1000, "--flows", 5000], 1000, 0.001),
        (["--load", "10000:3000000000,6000:5000000000"], 60_000, 8),
        (["--load", "1000:1000000000", "--packets", 3000], 3000, 3),
    ],
)
def test_generate_reports_what_info_finds(options, packets, seconds, tmp_path):
    trace = tmp_path / "out.pcap.gz"
    generated = report("generate", trace, *options)
    assert generated.items() <= report("info", trace).items()
    assert generated["packets"] == packets
    assert generated["duration_s"] == pytest.approx(seconds, rel=0.1)


def test_a_seed_fixes_the_bytes_on_every_platform(tmp_path):
    def digest(seed):
        report("generate", tmp_path / "out.pcap", "--packets", 10_000, "--seed", seed)
        return hashlib.sha256((tmp_path / "out.pcap").read_bytes()).hexdigest()

    # Published experiments name only their seed, so a change here changes their input.
    assert digest(1) == "30f2647faddea9d8066fa2da2d7141a7127b6056234a2e28621fe18c9e8a9289"
    assert digest(2) != digest(1)


@pytest.mark.parametrize("size", [54, 64, 1001])
def test_tshark_accepts_generated_packets(size, tmp_path):
    trace = tmp_path / "out.pcap"
    report("generate", trace, "--packets", 1000, "--flows", 200, "--size", size)
    fields = ["frame.len", "ip.src", "ip.dst", "udp.dstport"]
    command = [
        tools.require("tshark"),
        "-n",
        "-r",
        trace,
        "-Tfields",
        *(f"-e{field}" for field in fields),
    ]
    for layer in ("ip", "tcp", "udp"):
        command += [f"-o{layer}.check_checksum:TRUE", f"-e{layer}.checksum.status"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    assert len(lines) == 1000
    udp_ports = Counter()
    for line in lines:
        length, source, destination, udp_port, *checksums = line.split("\t")
        assert int(length) == size
        assert ip_address(source) in ip_network("10.0.0.0/8")
        assert ip_address(destination).is_global
        assert not ip_address(destination).is_multicast
        assert checksums in (["1", "1", ""], ["1", "", "1"])
        udp_ports[udp_port] += 1
    assert 10 < udp_ports["53"] < 80


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--packets", "-1"),
        ("--packets", "many"),
        ("--packets", 2**64 - 1),
        ("--flows", 0),
        ("--flows", 2**40),
        ("--zipf", "-0.5"),
        ("--zipf", "nan"),
        ("--size", 53),
        ("--size", 65550),
        ("--load", "1000"),
        ("--load", "1000:0"),
        ("--load", "1000:5,"),
        ("--load", "0:1000000000"),
        ("--load", "inf:1000"),
        ("--load", f"1:{2**63}"),
        ("--colour", "red"),
    ],
)
def test_a_bad_option_exits_2_and_leaves_the_file_alone(option, value, tmp_path):
    trace = tmp_path / "out.pcap"
    trace.write_text("precious")
    result = run("generate", trace, f"{option}={value}")
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert option in line
    assert trace.read_text() == "precious"


def test_a_full_disk_exits_1():
    result = run("generate", "/dev/full")
    assert result.returncode == 1
    assert result.stderr == "/dev/full: cannot write: No space left on device\n"
