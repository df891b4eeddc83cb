"""The verdicts of `flowshift experiment scheduling`, on made-up figures."""

import math

import pytest

from flowshift.controller.scheduling.advice import advise
from flowshift.controller.scheduling.curves import Curves, Reading
from flowshift.controller.scheduling.findings import findings_in

# Each design's tail when busy, and its peak rate.
AS_PUBLISHED = {
    "1us": {
        "dFCFS": (20, 7),
        "cFCFS": (90, 5),
        "Stealing": (15, 6.5),
        "1+7 dFCFS": (99, 2),
        "2+6 dFCFS": (50, 4),
    },
    "10us": {"dFCFS": (90, 1), "cFCFS": (30, 1), "Stealing": (40, 1)},
    "1us-100us": {"dFCFS": (900, 1), "cFCFS": (200, 1), "Stealing": (300, 1)},
}
YES, PARTLY, NO = "appears", "appears in part", "does not appear"


@pytest.mark.parametrize(
    ("workload", "design", "figures", "verdicts"),
    [
        ("10us", "Stealing", (29, 1), [YES, YES, YES, YES]),
        ("10us", "Stealing", (20, 1), [PARTLY, YES, NO, YES]),
        ("10us", "Stealing", (200, 1), [YES, YES, NO, YES]),
        ("1us", "cFCFS", (90, 7), [PARTLY, YES, YES, YES]),
        ("1us", "Stealing", (15, 8), [YES, PARTLY, YES, YES]),
        ("1us-100us", "dFCFS", (290, 1), [YES, PARTLY, YES, YES]),
        ("1us", "1+7 dFCFS", (99, 4), [YES, YES, YES, NO]),
    ],
)
def test_each_finding_follows_the_data(workload, design, figures, verdicts):
    data = AS_PUBLISHED | {workload: AS_PUBLISHED[workload] | {design: figures}}
    readings = {
        name: {
            each: {70: Reading(tail, 0), 120: Reading(math.inf, peak)}
            for each, (tail, peak) in designs.items()
        }
        for name, designs in data.items()
    }
    assert [finding.verdict for finding in findings_in(Curves(readings))] == verdicts


@pytest.mark.parametrize(
    ("tails", "expected"),
    [
        ({"dFCFS": (10, 200), "cFCFS": (50, 90)}, ("cFCFS", 70)),
        ({"dFCFS": (10, 80), "cFCFS": (10, 50)}, ("cFCFS", 70)),
        ({"dFCFS": (10, 52), "cFCFS": (10, 50)}, ("dFCFS", 70)),
        ({"dFCFS": (10, 200), "cFCFS": (200, 50)}, ("dFCFS", 40)),
        ({"dFCFS": (200, math.inf)}, None),
    ],
)
def test_the_advice_is_what_carries_most_within_the_bound(tails, expected):
    designs = {
        name: {40: Reading(light, 4), 70: Reading(busy, 7), 85: Reading(1, 8), 120: Reading(1, 8)}
        for name, (light, busy) in tails.items()
    }
    advice = advise(designs, 100)
    assert (advice and advice[:2]) == expected
