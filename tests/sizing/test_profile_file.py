"""The stored profile."""

import json

import pytest

from flowshift.controller.config import Config
from flowshift.controller.errors import InputError
from flowshift.controller.sizing.profile import fingerprints, read_profile
from flowshift.controller.sizing.workload import Given, from_profile

CONFIG = Config.model_validate({"chains": [{"name": "edge", "functions": ["monitor"]}]})
POINTS = [{"flows": 1000, "service_ns": 50.0}, {"flows": 100_000, "service_ns": 150.0}]
TRACES = {
    "service_ns": 200.0,
    "service_cv2": 0.5,
    "flows": 10_000,
    "size": 64.0,
    "priority_share": 0.1,
    "heaviest_flow": 0.05,
    "heaviest_is_priority": False,
}
STORED = {
    "version": 1,
    "chains": fingerprints(CONFIG.chains),
    "traces": TRACES,
    "generated": {"points": POINTS, "ns_per_byte": 0.5},
    "notes": [],
}


def changed(**changes):
    return json.dumps(STORED | changes)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "edge.json"
    path.write_text(changed())
    return path


def test_it_reads_back_with_a_bom_and_crlf(path):
    path.write_text(json.dumps(STORED, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert json.loads(read_profile(path).to_json()) == STORED


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1 is not JSON"),
        ("{\n\n]", "line 3 is not JSON"),
        ("[" * 100_000, "too deeply nested"),
        ("[]", "version: missing"),
        (changed(version=2), "version: unsupported version 2"),
        (changed(version=True), "version: must be a valid integer"),
        (changed(extra=1), "extra: unknown key"),
        (changed(traces={}), "traces.service_ns: missing"),
        (changed(traces=TRACES | {"flows": "many"}), "traces.flows: must be a valid integer"),
        (changed(traces=TRACES | {"service_ns": 0}), "traces.service_ns: must be greater"),
        (changed(traces=TRACES | {"size": float("nan")}), "traces.size: must be"),
        (changed(traces=TRACES | {"heaviest_flow": 2}), "traces.heaviest_flow: must be less"),
        (
            changed(generated={"points": POINTS[::-1], "ns_per_byte": 0}),
            "generated.points: the flow counts must ascend",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_by_name_and_key(path, text, complaint):
    path.write_text(text)
    with pytest.raises(InputError) as refusal:
        read_profile(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert complaint in str(refusal.value)


def test_options_override_the_traces(path):
    notes = []
    workload = from_profile(read_profile(path), CONFIG, Given(1000, 164, 0.3), notes.append)
    assert workload.service_ns == pytest.approx(2 * (50 + 100 * 0.5))
    assert (workload.priority_share, workload.heaviest_flow, notes) == (0.3, 0.05, [])


def test_a_profile_that_does_not_cover_the_question_says_so(path):
    chains = [{"name": name, "functions": ["monitor", "monitor"]} for name in ("edge", "lab")]
    notes = []
    config = Config.model_validate({"chains": chains})
    from_profile(read_profile(path), config, Given(flows=10**6), notes.append)
    stale, partial, short = notes
    assert "'edge' that this configuration lacks or has changed" in stale
    assert "leaves out these chains: lab" in partial
    assert "ends at 100,000 flows" in short
