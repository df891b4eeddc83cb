"""The statistics of `flowshift trace info`, and the models that are fitted to them."""

import json
import struct

import pytest

from flowshift.controller.cli.trace.generate import generate
from flowshift.controller.cli.trace.info import info as command
from flowshift.controller.errors import InputError
from tests.trace.program import report, run

SECOND = 10**9
V6_ADDRESSES = bytes.fromhex(f"20010db8{1:024x}20010db8{2:024x}")


def udp(port, *, reply=False):
    hosts, ports = ([2, 1], [53, port]) if reply else ([1, 2], [port, 53])
    addresses = b"".join(bytes([10, 0, 0, host]) for host in hosts)
    return struct.pack("!BBHIBBH8s4H", 0x45, 0, 28, 0, 64, 17, 0, addresses, *ports, 8, 0)


def udp6(port):
    return struct.pack("!IHBB32s4H", 6 << 28, 8, 17, 64, V6_ADDRESSES, port, 53, 8, 0)


def capture(path, packets):
    """Of (milliseconds, datagram, frame bytes)."""
    path.write_bytes(
        struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)
        + b"".join(
            struct.pack("<4I", ms // 1000, ms % 1000 * 1000, len(data), size - 14) + data
            for ms, data, size in packets
        )
    )
    return path


@pytest.fixture
def small(tmp_path):
    packets = [
        (0, udp(1), 64),
        (500, udp6(2), 1500),
        (1000, udp(1, reply=True), 100),
        (1000, udp(3), 100),
        (1900, udp6(2), 20_000),
        (4000, udp(1), 64),
    ]
    return capture(tmp_path / "small.pcap", packets)


def test_every_figure_of_a_small_trace(small):
    info = report("info", small, "--top=2")
    assert (info["mean_pps"], info["peak_pps"], info["burst_pps"]) == (1.5, 3, 2000)
    assert (info["peak_bps"], info["burst_bps"]) == (8 * 20_200, 8 * 20_000_000)
    assert info["new_flows_per_s"] == {"mean": 0.75, "peak": 2}
    assert info["active_flows_per_s"] == {"mean": 6 / 5, "peak": 3}

    sizes = info["packet_bytes"]
    assert (sizes["min"], sizes["p50"], sizes["max"], sizes["mean"]) == (64, 100, 20_000, 3638)
    assert [row["count"] for row in sizes["histogram"]] == [2, 2, 0, 0, 0, 1, 1]
    assert [tuple(row.values()) for row in info["flow_packets"]["histogram"]] == [
        (1, 1, 1),
        (2, 9, 2),
    ]
    assert info["flow_duration_us"]["p50"] == 1_400_000
    assert (info["skew"]["top_flow"], info["skew"]["top_10_flows"]) == (0.5, 1)
    assert [tuple(flow.values()) for flow in info["heaviest_flows"]] == [
        (17, "10.0.0.1", 1, "10.0.0.2", 53, 3, 228, 0, 4),
        (17, "2001:db8::1", 2, "2001:db8::2", 53, 2, 21_500, 0.5, 1.4),
    ]

    series = info["series"]
    assert series["interval_s"] == 0.01
    busy = {at: count for at, count in enumerate(series["packets"]) if count}
    assert busy == {0: 1, 50: 1, 100: 2, 190: 1, 400: 1}
    assert [series["open_flows"][at] for at in (0, 50, 100, 101, 191, 400)] == [1, 2, 3, 2, 1, 1]


def test_a_century_takes_no_more_room_than_a_second(tmp_path):
    times = [*range(3000), 100 * 365 * 86_400_000]
    info = report("info", capture(tmp_path / "long.pcap", [(ms, udp(1), 64) for ms in times]))
    assert len(info["series"]["packets"]) <= 1000
    assert (sum(info["series"]["packets"]), info["peak_pps"]) == (3001, 1000)


@pytest.mark.parametrize("exponent", [0, 0.6, 1, 1.4])
def test_the_zipf_exponent_is_the_generators(exponent, tmp_path):
    report("generate", tmp_path / "zipf.pcap", "--zipf", exponent, "--flows", 200)
    found = report("info", tmp_path / "zipf.pcap")["skew"]["zipf_exponent"]
    assert found == pytest.approx(exponent, abs=0.05)


def test_pure_zipf_keeps_the_skew_of_a_trace_with_few_packets_for_each_flow(tmp_path):
    def top_share(**options):
        generate(tmp_path / "zipf.pcap", zipf=1.1, flows=20_000, packets=40_000, **options)
        return report("info", tmp_path / "zipf.pcap")["skew"]["top_flow"]

    by_the_law = 1 / sum(rank**-1.1 for rank in range(1, 20_001))
    assert top_share(pure_zipf=True) == pytest.approx(by_the_law, rel=0.05)
    assert top_share() == pytest.approx(by_the_law / 2, rel=0.05)


def test_the_command_prints_and_draws(small, tmp_path, capsys):
    command([tmp_path], as_json=True)
    assert json.loads(capsys.readouterr().out) == report("info", small)
    command([capture(tmp_path / "empty.pcap", [])])
    assert capsys.readouterr().out.split()[:2] == ["packets", "0"]
    with pytest.raises(InputError, match="cannot make a directory"):
        command([small], plots=small)

    command([small], plots=tmp_path / "plots")
    shown = capsys.readouterr().out
    assert "udp [2001:db8::1]:2 [2001:db8::2]:53 2 33.3% 21.5 kB 1.4s" in " ".join(shown.split())
    for name in ("rates", "flows", "sizes", "skew"):
        assert (tmp_path / f"plots/{name}.png").read_bytes().startswith(b"\x89PNG")


def shape(info):
    """The figures that do not depend on a trace's length."""
    return {
        "mean_pps": info["mean_pps"],
        "peak_pps": info["peak_pps"],
        "mean_bps": info["mean_bps"],
        "udp": info["udp"] / info["packets"],
        "zipf_exponent": info["skew"]["zipf_exponent"],
        "top_10_percent": info["skew"]["top_10_percent"],
        "median_packet": info["packet_bytes"]["p50"],
        **{f"flow_packets.{key}": info["flow_packets"][key] for key in ("mean", "p50", "p90")},
    }


@pytest.mark.parametrize(
    "source",
    [["--model=backbone", "--mean-size=1001"], ["--model=zipf", "--zipf=0.7", "--size=300"]],
)
def test_a_fitted_trace_resembles_its_source(source, tmp_path):
    real, fitted = tmp_path / "real.pcap", tmp_path / "fitted.pcap"
    load = f"--load=5000:{4 * SECOND},15000:{4 * SECOND}"
    report("generate", real, "--headers-only", "--flows=2000", load, *source)
    generate(fitted, fit=[real], seed=7, headers_only=True)
    before, after = report("info", real), report("info", fitted)
    assert (after["packets"], after["flows"]) == (80_000, 2000)
    assert shape(after) == pytest.approx(shape(before), rel=0.05)
    assert after["flow_duration_us"]["mean"] == pytest.approx(
        before["flow_duration_us"]["mean"], rel=0.15
    )

    report("generate", fitted, real, "--model=backbone", "--headers-only", "--packets=240000")
    longer = report("info", fitted)
    assert longer["flows"] == 6000
    assert shape(longer) == pytest.approx(shape(before), rel=0.15)


def test_a_trace_without_flows_cannot_be_fitted(tmp_path):
    result = run("generate", tmp_path / "out", capture(tmp_path / "in", []), "--model=backbone")
    assert (result.returncode, result.stderr) == (2, "--fit: the trace has no IP packets\n")
