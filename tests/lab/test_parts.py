"""The pieces of `flowshift experiment` that need no worker to run."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowshift.controller.errors import InputError
from flowshift.controller.lab import design
from flowshift.controller.lab.estimates import estimate
from flowshift.controller.lab.notebook import Entry, Notebook
from flowshift.controller.lab.recorder import Recorder
from flowshift.controller.lab.schema import WarmUp
from flowshift.controller.lab.trial import highest_passing
from flowshift.controller.units import MILLISECOND, SECOND
from flowshift.v1.telemetry_pb2 import Telemetry, Totals
from tests.support.command import ROOT

FILE = """title: t
setup:
  config: {chains: [{name: c, functions: [monitor]}], worker: {cores: 2}}
series:
  a: {config: {worker: {shards: 4}}}
  b:
sweeps: [{name: s, key: config.worker.batch, values: [1, 2]}]
plots: [{name: p, metrics: [cores]}]
"""


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (10, 2.262), (11, 2.228), (31, 2.042)])
def test_an_interval_follows_students_table(count, t):
    values = [1.0, -1.0, *[0.0] * (count - 2)]
    assert estimate(values) == pytest.approx((0, t * math.sqrt(2 / (count - 1) / count)), rel=2e-3)


@settings(derandomize=True, max_examples=50)
@given(limit=st.floats(0, 50), guess=st.floats(0.1, 50))
def test_a_search_ends_just_below_the_limit(limit, guess):
    found = highest_passing(lambda rate: rate <= limit, guess, 0.01)
    assert limit - 0.01 * max(limit, guess) <= found <= limit


@pytest.mark.parametrize("warm_up", ["1s", "10%"])
def test_a_recorder_leaves_out_the_warm_up_and_stays_small(warm_up):
    recorder = Recorder(WarmUp.model_validate(warm_up))
    for tick in range(10_001):
        totals = Totals(packets_in=1000 * tick, packets_out=2000 * max(tick - 1000, 0))
        recorder.ticked(Telemetry(time_ns=tick * MILLISECOND, progress=tick / 1e4, totals=totals))
    assert recorder.values()["throughput_mpps"] == 2
    timeline = recorder.timeline()
    assert 100 < len(timeline) <= 256
    assert timeline[-1]["time_s"] == pytest.approx(9, abs=0.1)
    assert recorder.last.time_ns == 10 * SECOND


def test_series_and_sweeps_change_only_what_they_name(tmp_path):
    (file := tmp_path / "e.yaml").write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    workers = [(p.series, p.setup.config.worker) for p in design.read_design(file).points]
    assert [(name, w.cores, w.shards, w.batch) for name, w in workers] == [
        ("a", 2, 4, 1),
        ("b", 2, 128, 1),
        ("a", 2, 4, 2),
        ("b", 2, 128, 2),
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("shards: 4", "shards: 5", ":5:25: series.a.config.worker.shards: must be a power of two"),
        ("[monitor]", "[moniter]", ":3:43: setup.config.chains[0].functions[0].moniter: unknown"),
        ("[1, 2]", "[1, 99]", ":7:10: sweeps[0].config.worker.batch: must be at most 64"),
        ("worker.batch", "worker.bach", ":7:10: sweeps[0].config.worker.bach: unknown key; did"),
        ("[cores]", "[core]", ":8:29: plots[0].metrics[0]: unknown metric 'core'; did you mean"),
        ("name: p", "name: ../p", ":8:10: plots[0].name: it names files"),
        ("title: t", "title: t\nversion: 2", "unsupported version 2"),
        ("title: t", "title: t\nbaseline: c", "the baseline 'c' is not one of the series"),
        ("  b:", "  b: {warm_up: 3}", "series.b.warm_up: '3' needs a unit"),
        ("  b:", "  b: {traffic: {mean_size: 200}}", "the zipf model has no 'mean_size'"),
        (FILE, "[]", "expected a mapping"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named_where_it_was_made(tmp_path, old, new, said):
    (file := tmp_path / "e.yaml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=re.escape(said)):
        design.read_design(file)


@pytest.mark.parametrize("name", design.built_in())
def test_the_full_size_is_valid(name):
    least = 1 if name == "scheduling" else 3  # One seed of it is already hundreds of runs.
    assert design.read_design(design.locate(name)).definition.repeats >= least


def test_a_notebook_survives_a_torn_line_and_refuses_a_stranger(tmp_path):
    path = tmp_path / "runs.jsonl"
    first, second = (Entry(name, {"cores": 1}, [], [], {}, "now") for name in "ab")
    for entry in (first, second):
        notebook = Notebook(path, restart=False)
        notebook.add(entry)
        with pytest.raises(InputError, match="another experiment is running"):
            Notebook(path, restart=True)
        notebook.close()
        path.write_bytes(path.read_bytes() + b'{"version": 1, "fing')
    notebook = Notebook(path, restart=False)
    notebook.close()
    assert notebook.entries == {"a": first, "b": second}

    path.write_bytes(later := path.read_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(InputError, match=r"runs\.jsonl:1: version 2"):
        Notebook(path, restart=False)
    assert path.read_bytes() == later


def test_the_manuals_example_is_valid(tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)[1]
    (file := tmp_path / "e.yaml").write_text(text)
    assert len(design.read_design(file).points) == 4
