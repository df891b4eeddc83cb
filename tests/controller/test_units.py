import pytest

from flowshift.controller.units import LoadStep, Rate, parse_duration, parse_load, parse_rate


@pytest.mark.parametrize(
    ("text", "ns"),
    [
        ("7ns", 7),
        ("200us", 200_000),
        ("200 \N{MICRO SIGN}s", 200_000),
        ("2MS", 2_000_000),
        ("1.1s", 1_100_000_000),
        ("1e-3s", 1_000_000),
        ("5min", 300 * 10**9),
        ("2h", 7200 * 10**9),
    ],
)
def test_durations(text, ns):
    assert parse_duration(text) == ns


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("MAX", None),
        ("0.5x", Rate("speed", 0.5)),
        ("2Mpps", Rate("pps", 2_000_000)),
        ("2mpps", Rate("pps", 2_000_000)),
        ("2.5 Gbps", Rate("bps", 2_500_000_000)),
    ],
)
def test_rates(text, rate):
    assert parse_rate(text) == rate


def test_load_steps():
    steps = [LoadStep(10_000, 3 * 10**9), LoadStep(1_500_000, 5 * 10**6)]
    assert parse_load("10kpps:3s, 1.5Mpps:5ms") == steps


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_duration, "200", "needs a unit"),
        (parse_duration, "200pps", "unknown unit"),
        (parse_duration, "-1s", "expected a duration"),
        (parse_duration, "1,5s", "expected a duration"),
        (parse_duration, "1e99h", "too large"),
        (parse_rate, "1000", "needs a unit"),
        (parse_rate, "fast", "expected a rate"),
        (parse_rate, "0x", "too slow"),
        (parse_rate, "0.1pps", "too slow"),
        (parse_load, "10kpps", "RATE:DURATION"),
        (parse_load, "1Gbps:1s", "unknown unit"),
        (parse_load, "10kpps:3", "needs a unit"),
    ],
)
def test_refusals(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)
