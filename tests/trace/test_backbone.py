"""The backbone model of `flowshift trace generate`, judged by readers other than ours."""

import gzip
import hashlib
import struct
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal

import pytest

from flowshift.controller.cli.trace.generate import generate
from flowshift.controller.errors import InputError
from tests.support import tools
from tests.trace.program import records, report, run

BACKBONE = "--model=backbone"
SECOND = 10**9


@pytest.mark.parametrize(
    ("packets", "flows"), [(1, 1), (500, 500), (501, 500), (5000, 1), (40_000, 3), (60_000, 4001)]
)
def test_packets_and_flows_are_exact(packets, flows, tmp_path):
    trace = tmp_path / "out.pcap"
    options = ["--packets", packets, "--flows", flows, "--headers-only"]
    generated = report("generate", trace, BACKBONE, *options)
    assert (generated["packets"], generated["flows"]) == (packets, flows)
    assert generated.items() <= report("info", trace).items()


def test_each_step_of_the_load_gets_its_packets(tmp_path):
    trace = tmp_path / "out.pcap"
    report("generate", trace, BACKBONE, "--snap=20", f"--load=1000:{2 * SECOND},5000:{SECOND}")
    packets = list(records(trace.read_bytes()))
    per_second = Counter(packet.seconds - packets[0].seconds for packet in packets)
    assert (per_second[0] + per_second[1], per_second[2]) == (2000, 5000)
    assert {len(packet.data) for packet in packets} == {20}


@pytest.mark.parametrize("mean", [None, 100, 1001])
def test_the_mean_size_is_met(mean, tmp_path):
    options = [f"--mean-size={mean}"] if mean else []
    generated = report("generate", tmp_path / "out.pcap", BACKBONE, "--headers-only", *options)
    assert generated["bytes"] / generated["packets"] == pytest.approx(mean or 855, rel=0.02)


def test_a_seed_fixes_the_bytes_on_every_platform(tmp_path):
    def digest(seed):
        report("generate", tmp_path / "out.pcap", BACKBONE, "--packets", 5000, "--seed", seed)
        return hashlib.sha256((tmp_path / "out.pcap").read_bytes()).hexdigest()

    assert digest(1) == "0784c39dd460a0dec98748aedc72d1456a5dae7bc6a98a6b3f4d9d99edbcf41a"
    assert digest(2) != digest(1)


def test_tshark_follows_every_connection(tmp_path):
    trace = tmp_path / "out.pcap"
    report("generate", trace, BACKBONE, "--packets", 6000, "--flows", 400)
    faults = [f"{layer}.checksum.status != 1" for layer in ("ip", "tcp", "udp")] + [
        f"tcp.analysis.{fault}"
        for fault in ("lost_segment", "ack_lost_segment", "retransmission", "out_of_order")
    ]
    tshark = [tools.require("tshark"), "-n", "-r", trace, "-Tfields", "-etcp.stream", "-etcp.flags"]
    tshark += [f"-o{layer}.check_checksum:TRUE" for layer in ("ip", "tcp", "udp")]
    tshark += ["-Y", f"not ({' or '.join(faults)})"]
    lines = subprocess.run(tshark, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == 6000

    connections = defaultdict(list)
    for stream, flags in (line.split() for line in lines if line.strip()):
        connections[stream].append(int(flags, 16))
    assert len(connections) == 320
    syn, syn_ack, ack, fin, reset = 0x02, 0x12, 0x10, 0x11, 0x14
    for flags in connections.values():
        if len(flags) >= 6:
            assert flags == [syn, syn_ack, *[ack] * (len(flags) - 5), fin, fin, ack]
        else:
            assert flags in ([syn], [*[syn, syn_ack, ack, ack][: len(flags) - 1], reset])


def test_a_caida_directory_holds_the_same_packets_by_minute_and_direction(tmp_path):
    options = [BACKBONE, f"--load=20:{130 * SECOND}"]
    report("generate", tmp_path / "whole.pcap", "--headers-only", *options)
    report("generate", tmp_path / "set", "--caida", *options)

    found = []
    for minute in range(3):
        for direction in "AB":
            stem = tmp_path / f"set/synthetic.dir{direction}.20240101-00{minute:02}00.UTC.anon"
            capture, times = (
                gzip.decompress(stem.with_name(f"{stem.name}.{kind}.gz").read_bytes())
                for kind in ("pcap", "times")
            )
            assert struct.unpack_from("<I16xI", capture) == (0xA1B2C3D4, 101)
            for packet, time in zip(records(capture), times.decode().split(), strict=True):
                seconds, ns = divmod(int(Decimal(time) * SECOND), SECOND)
                assert (packet.seconds, packet.fraction) == (seconds, ns // 1000)
                assert seconds // 60 % 60 == minute
                assert (packet.data[12] == 10) == (direction == "A")
                found.append((seconds, ns, packet.wire_length + 14, packet.data))
    assert len(list((tmp_path / "set").iterdir())) == 12
    whole = records((tmp_path / "whole.pcap").read_bytes())
    assert sorted(found) == [(*packet[:3], packet.data[14:]) for packet in whole]

    again = run("generate", tmp_path / "set", "--caida", *options)
    assert again.returncode == 2
    assert again.stderr.startswith(f"{tmp_path / 'set'}: --caida needs a new or empty directory")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (
            {"model": "backbone", "packets": 5, "flows": 6},
            "--flows: 6 flows need at least one packet each",
        ),
        ({"mean_size": 1500}, "--mean-size: 1500 is not between 54 and"),
        ({"model": "backbone", "size": 64}, "--size: the backbone model has no such option"),
        ({"model": "backbon"}, "backbone"),
        ({"caida": True, "snap": 96}, "--snap: --caida sets the length too"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, error, tmp_path):
    with pytest.raises(InputError, match=error):
        generate(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
