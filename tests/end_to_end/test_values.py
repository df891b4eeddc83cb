"""A value means what its writer meant, or is refused, wherever it is written."""

import pytest

from flowshift.controller.config import ConfigError, load_config
from flowshift.controller.units import parse_duration, parse_rate, parse_size


@pytest.fixture
def load(tmp_path):
    def load(function="monitor", rest=""):
        file = tmp_path / "c.yaml"
        file.write_text(f"chains: [{{name: c, functions: [{{{function}}}]}}]\n{rest}")
        return load_config(file)

    return load


def refusal(load, *arguments, **options):
    with pytest.raises(ConfigError) as error:
        load(*arguments, **options)
    return str(error.value)


COUNTS = {"4096": 4096, "4_096": 4096, "4k": 4000, "1.1K": 1100, "4Ki": 4096, "1e3": 1000, "2.0": 2}


@pytest.mark.parametrize(("text", "number"), [*COUNTS.items(), ("4M", 4 * 10**6), ("1Gi", 2**30)])
def test_whole_numbers_in_keys(load, text, number):
    assert load(rest=f"worker: {{max_flows: {text}}}").worker.max_flows == number


@pytest.mark.parametrize(("text", "number"), COUNTS.items())
def test_whole_numbers_in_options(flowshift, text, number):
    said = flowshift.run("trace", "generate", "a.pcap", "--flows", 1, "--packets", text).stdout
    assert f" {number:,} packets" in said


@pytest.mark.parametrize(
    ("text", "is_taken"),
    [("63", True), (".063k", True), ("6.3e1", True), ("6_3", True), (".064k", False),
     (".0625Ki", False), ("6.25", False), ("-1", False), ("1e99", False), ("inf", False)],
)  # fmt: skip
def test_whole_numbers_in_arguments(load, text, is_taken):
    function = f"policer: {{rate: 1Mbps, remark: {text}}}"
    if is_taken:
        assert load(function).chains
    else:
        assert "must be a whole number from 0 to 63" in refusal(load, function)


@pytest.mark.parametrize("text", ["1.5", "4x", "1e99", "-1", "1.0001k", "9" * 5000])
def test_what_is_no_whole_number_in_range(load, flowshift, text):
    assert "worker.max_flows" in refusal(load, rest=f"worker: {{max_flows: {text}}}")
    assert "--packets" in flowshift.refuse("trace", "generate", "a.pcap", f"--packets={text}")


def test_an_option_takes_a_size(flowshift):
    trace = flowshift.generate("--flows", 1, "--packets", 1, "--size", "1.5kB")
    assert trace.stat().st_size == 24 + 16 + 1500


def test_a_point_that_may_separate_thousands(load, flowshift):
    for said in (
        refusal(load, rest="worker: {max_flows: 1.000}"),
        refusal(load, "policer: {rate: 1Mbps, remark: 1.000}"),
        flowshift.refuse("trace", "generate", "a.pcap", "--packets", "1.000"),
        flowshift.refuse("run", "c.yaml", "--cores", "1.000"),
    ):
        assert "could be 1 or 1000" in said


# The most that a policer takes is 1 Tbit/s, so its refusals show what it read.
@pytest.mark.parametrize(
    ("number", "unit"),
    [(1000, "Gbps"), (1000, "GBPS"), (1000, "Gbit/s"), (1000, " gbits/s"), (1000, "Gb/s"),
     (1000, "Gbit"), (125, "GB/s"), (125, " gB/S")],
)  # fmt: skip
def test_both_languages_read_a_rate_alike(load, number, unit):
    assert parse_rate(f"{number}{unit}").value == 10**12
    assert load(f"policer: {{rate: {number}{unit}}}").chains
    assert "1bps to 1Tbps" in refusal(load, f"policer: {{rate: {number + 1}{unit}}}")


@pytest.mark.parametrize(
    ("parse", "text", "arguments"),
    [
        (parse_rate, "100MBps", "rate: {}"),
        (parse_rate, "100 Bps", "rate: {}"),
        (parse_size, "64Kb", "rate: 1Mbps, burst: {}"),
        (parse_size, "64Mib", "rate: 1Mbps, burst: {}"),
    ],
)
def test_a_unit_that_may_be_bits_or_bytes(load, parse, text, arguments):
    with pytest.raises(ValueError, match="could be bits or bytes"):
        parse(text)
    assert "could be bits or bytes" in refusal(load, f"policer: {{{arguments.format(text)}}}")


@pytest.mark.parametrize(("text", "seconds"), [("1d", 86_400), ("90 sec", 90), ("2m", 120)])
def test_both_languages_take_a_duration(load, text, seconds):
    assert parse_duration(text) == seconds * 10**9
    assert load(f"monitor: {{export: a.json, active_timeout: {text}}}").chains


@pytest.mark.parametrize("text", ["99.9", "p99.9", "P99.9", "99.9%", "99.9th"])
def test_percentiles(load, text):
    rest = f"classes: {{regular: {{slo: {{latency: 1ms, percentile: {text}}}}}}}"
    assert load(rest=rest).classes.regular.slo.percentile == 99.9


def test_a_fraction_is_no_percentile(load):
    rest = "classes: {regular: {slo: {latency: 1ms, percentile: 0.99}}}"
    assert "percentile: is in percent; did you mean 99" in refusal(load, rest=rest)


def test_a_share_in_percent(load):
    assert load(rest="control: {max_utilisation: 80%}").control.max_utilisation == 0.8


def test_an_extension_key_holds_anchors(load):
    rest = "x-slo: &slo {latency: 2ms}\nclasses: {x-note: ours, regular: {slo: *slo}}"
    assert load(rest=rest).classes.regular.slo.latency_ns == 2 * 10**6


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("127.0.0.1:4739", "write udp://127.0.0.1:4739"),
        ("[::1]:4739", "write udp://[::1]:4739"),
        ("127.0.0.1", "neither a file nor udp://"),
        ("udp:127.0.0.1:4739", "neither a file nor udp://"),
        ("no", "leave the key out"),
        ("False", "leave the key out"),
    ],
)
def test_what_is_no_file_name(load, text, advice):
    assert advice in refusal(load, f"monitor: {{export: '{text}'}}")
    assert load(f"monitor: {{export: './{text}'}}").chains


def test_the_hint_for_an_arena_size_is_a_size_that_it_takes(load):
    said = refusal(load, rest="worker: {arena: {size: 128Mb}}")
    hint = said.split("write ")[1].split()[0]
    assert load(rest=f"worker: {{arena: {{size: {hint}}}}}").worker.arena


@pytest.mark.parametrize(
    ("text", "cause"), [("1Kb", "could be bits or bytes"), ("64.5B", "whole number of bytes")]
)
def test_an_option_reads_a_size_as_a_key_does(flowshift, text, cause):
    assert cause in flowshift.refuse("trace", "generate", "a.pcap", "--size", text)
