"""`flowshift experiment`, at a small size."""

import csv
import json
import os
import signal
from contextlib import closing

import pytest

from flowshift.controller.lab import design
from flowshift.controller.lab.campaign import Campaign, Options
from flowshift.controller.lab.notebook import Notebook

OWN = """
title: "$x^$"
mode: simulated
repeats: 3
setup:
  config: {worker: {cores: 1}, chains: [{name: c, functions: []}], control: {short: 10ms}}
  traffic: {packets: 1000}
  replay: {load: "1Mpps:300ms"}
series: {"@sum": , half: {replay: {load: "500kpps:300ms"}}}
baseline: "@sum"
plots: [{name: load, metrics: [offered_mpps]}]
"""


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def small(flowshift, name, *options):
    """The means, by series and metric, at the last value of the sweep."""
    flowshift.run("experiment", name, "--small", *options)
    folder = flowshift.folder / f"results/{name}-small"
    for plot in design.read_design(design.locate(name)).definition.plots:
        assert next(folder.glob(f"{plot.name}*.png")).read_bytes().startswith(b"\x89PNG")
        assert next(folder.glob(f"{plot.name}*.pdf")).read_bytes().startswith(b"%PDF")
    return {(r["series"], r["metric"]): float(r["mean"]) for r in rows(folder / "summary.csv")}


def test_each_built_in_experiment_has_a_test_here():
    assert all(f"test_{name}" in globals() for name in design.built_in())


def test_sharding(flowshift):
    means = small(flowshift, "sharding")
    assert means["", "cpu_mpps"] > 0
    assert means["", "loss_percent"] == 0


@pytest.mark.new_process
def test_handoff(flowshift):
    means = small(flowshift, "handoff")
    assert means["On the owner", "offloaded_percent"] == 0
    assert means["Offloaded", "offloaded_percent"] > 99


def test_classes(flowshift):
    means = small(flowshift, "classes", "--simulate")
    assert 0 < means["Flowshift", "priority_p50_us"] < 200
    assert means["Flowshift", "loss_percent"] == 0
    assert means["RSS++", "shard_moves"] > 0
    assert means["RSS++", "offered_mpps"] == pytest.approx(means["Dyssect", "offered_mpps"], 0.1)


def test_balance(flowshift):
    means = small(flowshift, "balance", "--simulate")
    assert means["RSS", "shard_moves"] == 0
    assert means["Flowshift", "throughput_mpps"] > means["RSS", "throughput_mpps"]


def test_ids(flowshift):
    means = small(flowshift, "ids")
    assert means["Flowshift, balance", "lossless_mpps"] >= means["RSS", "lossless_mpps"] > 0
    assert means["Flowshift, slo", "lossless_mpps"] > 0


def test_overload(flowshift):
    means = small(flowshift, "overload")
    for series in ("Flowshift", "RSS++"):
        losses = sorted(means[series, f"{name}_loss_percent"] for name in ("priority", "regular"))
        assert 0 <= losses[0] <= means[series, "loss_percent"] <= losses[1]
        assert losses[1] > 1


def test_smartnic(tmp_path):
    """Without the plots, which take far longer than the runs."""
    campaign = Campaign(design.read_design(design.locate("smartnic"), small=True), Options())
    with closing(Notebook(tmp_path / "runs.jsonl", restart=False)) as notebook:
        campaign.carry_out(notebook, lambda *_: None)
    means = {
        (run.point.series, metric): value
        for run in campaign.runs
        for metric, value in notebook.entries[run.fingerprint].values.items()
    }
    assert means["Off", "nic_percent"] == means["Software", "nic_percent"] == 0
    assert 0 < means["Hybrid", "nic_percent"] < 20 < 90 < means["Hardware", "nic_percent"] <= 100
    assert 5 <= means["Hybrid", "priority_p50_us"] < 6
    for series in ("Software", "Hardware", "Hybrid"):
        for metric in ("offered_mpps", "throughput_gbps"):
            assert means[series, metric] == pytest.approx(means["Off", metric], rel=0.01)


def test_scheduling(flowshift):
    printed = flowshift.run("experiment", "scheduling", "--small").stdout
    folder = flowshift.folder / "results/scheduling-small"
    tails = {
        row["series"]: float(row["regular_p99.9_us"])
        for row in rows(folder / "runs.csv")
        if (row["sweep"], row["value"]) == ("1us-100us", "70")
    }
    assert 100 < tails["cFCFS"] < tails["dFCFS"] / 1.5
    assert "Yes: with bimodal service its tail is 1.5 times cFCFS's or more" in printed
    assert (folder / "tail-1us-100us.png").exists()


@pytest.mark.long
def test_scheduling_advises_on_a_users_chains(flowshift):
    work = "synthetic: {cost: 20us, distribution: exponential}"
    slo = "classes: {regular: {slo: {latency: 400us}}}"
    flowshift.write("mine.yaml", f"chains: [{{name: a, functions: [{work}]}}]\n{slo}")
    printed = flowshift.run("experiment", "scheduling", "--small", "--config", "mine.yaml").stdout
    assert "suits these chains: up to 70% load it keeps p99.9 within 400us" in printed
    assert "  scheduler: {discipline: " in printed


def test_lossless(flowshift):
    """The simulated core takes 1 us a packet, and its queue absorbs 8,192 of them."""
    costs = {
        "version": 1,
        **dict.fromkeys(("poll_ns", "open_ns", "ring_push_ns", "ring_pop_ns", "wake_ns"), 0),
        "receive_ns": 0,
        "lookups": [{"flows": 1, "per_batch_ns": 0, "per_packet_ns": 0}],
        "functions_ns": {"nat": 1000},
    }
    flowshift.write("costs.json", json.dumps(costs))
    means = small(flowshift, "lossless", "--simulate", "--costs", "costs.json")
    assert 0.7 <= means["No loss", "lossless_mpps"] <= 1.1


@pytest.mark.long
def test_an_interrupted_experiment_resumes_on_a_users_trace_and_chain(flowshift):
    flowshift.write("own.yaml", OWN)
    flowshift.write("mine.yaml", "chains: [{name: '=1+1', functions: [monitor: {export: f.json}]}]")
    (flowshift.folder / "traces").mkdir()
    flowshift.generate("--packets", 500, name="traces/a.pcap.gz")
    command = ("experiment", "own.yaml", "--trace", "traces", "--config", "mine.yaml", "--jobs", 1)
    folder = flowshift.folder / "results/own"

    process = flowshift.start(*command)
    assert "6 runs, simulated" in process.stdout.readline()
    assert "1/6" in process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
    assert not flowshift.workers()
    before = (folder / "runs.jsonl").read_text()
    assert f"of which {before.count(chr(10))} are done" in flowshift.run(*command).stdout
    after = (folder / "runs.jsonl").read_text()
    assert after.startswith(before)
    assert after.count("\n") == 6

    ours, half = (r for r in rows(folder / "summary.csv") if r["metric"] == "offered_mpps")
    assert (ours["chains"], ours["series"], ours["mode"]) == ("'=1+1", "'@sum", "simulated")
    assert float(half["ratio"]) == pytest.approx(0.5, abs=0.01)
    assert 0 <= float(half["ci95"]) < 0.01
    provenance = json.loads((folder / "provenance.json").read_text())
    assert provenance["seeds"] == [0, 1, 2]
    assert provenance["traces"][0]["name"] == "a.pcap.gz"
    assert provenance["points"][0]["config"]["chains"][0]["name"] == "=1+1"
    assert {"commit", "host", "cpu"} <= provenance["origins"][0].keys()
    assert not (flowshift.folder / "f.json").exists()

    flowshift.write("own.yaml", OWN.replace("500kpps", "100kpps"))
    assert "of which 3 are done" in flowshift.run(*command).stdout


def test_a_class_that_loses_nothing_is_counted_whole(flowshift):
    text = OWN.replace("cores: 1", "cores: 4, batch: 1").replace(
        "offered_mpps", "regular_loss_percent"
    )
    text = text.replace("short: 10ms", "policy: rss").replace("1Mpps:300ms", "3Mpps:20ms")
    flowshift.write("own.yaml", text.replace("500kpps:300ms", "1kpps:9ms"))
    flowshift.run("experiment", "own.yaml", "--repeats", 1)
    losses = [
        row["regular_loss_percent"] for row in rows(flowshift.folder / "results/own/runs.csv")
    ]
    assert losses == ["0", "0"]


def test_bad_usage(flowshift):
    assert "did you mean 'classes'?" in flowshift.refuse("experiment", "clases")
    assert "absent.pcap" in flowshift.refuse("experiment", "handoff", "--trace", "absent.pcap")
    assert not (flowshift.folder / "results").exists()
    assert "Sharding cost" in flowshift.run("experiment").stdout
