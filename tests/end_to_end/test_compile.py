"""`flowshift compile`, and the ways that a replay can describe its packets."""

import json

import numpy as np
import pytest

from tests.support import bulk
from tests.support.command import CHURN, MONITOR, Flowshift, drops

LIGHT = """
chains:
  - name: edge
    functions:
      - firewall: {default: allow, rules: [{deny: udp dst port 53}]}
      - nat: {inside: [10.0.0.0/8], addresses: [203.0.113.0/28]}
      - loadbalancer: {address: "SERVER", backends: [192.0.2.1, 192.0.2.2]}
      - monitor
"""


def by_time(path):
    records = np.array(bulk.map_records(path))
    return records[np.lexsort((records["ns"], records["seconds"]))].tobytes()


def test_every_worker_and_mode_sends_the_same_bytes_while_shards_move(tmp_path):
    with Flowshift(tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache")) as flowshift:
        trace = flowshift.generate("--packets", 200_000, "--flows", 2000, "--size", 64)
        sent = bulk.make_timestamps_unique(trace)
        web = next(frame for frame in sent["frame"] if frame[23] == 6)
        text = LIGHT.replace("SERVER", ".".join(map(str, web[30:34])))
        config = flowshift.write("light.yaml", text)

        first = json.loads(flowshift.run("compile", config, "--json").stdout)
        assert (first["fused"], first["cached"]) == (["edge"], False)
        other = flowshift.write("other.yaml", text.replace("113.0/28", "113.0/27"))
        assert json.loads(flowshift.run("compile", other, "--json").stdout) == first | {
            "cached": True
        }

        usual = flowshift.replay(config, trace, "--cores", 1, "--out", "usual.pcap")
        assert usual["packets"]["dropped"]["firewall_denied"] > 0
        assert any(usual["functions"]["edge/loadbalancer"].values())
        expected = by_time(tmp_path / "usual.pcap")
        for mode in ("exchange", "overlay", "copy"):
            for worker in ((), ("--compiled",)):
                options = ("--metadata", mode, "--out", "out.pcap", *worker, *CHURN)
                report = flowshift.replay(config, trace, *options)
                assert report["moves"]["shard"] > 0
                assert report["reordered"] == 0
                assert report["functions"] == usual["functions"]
                assert by_time(tmp_path / "out.pcap") == expected, (mode, worker)


@pytest.mark.new_process
def test_a_missing_compiler_is_named(tmp_path):
    with Flowshift(tmp_path, XDG_CACHE_HOME=str(tmp_path), CXX="no-such-c++") as flowshift:
        assert "cannot run no-such-c++" in flowshift.run("compile", MONITOR, status=1).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--metadata mbuf", "--metadata: unknown mode 'mbuf'"),
        ("--metadata copy --simulate", "--metadata: "),
        ("--compiled --host bess", "only the stand-alone worker can be compiled"),
    ],
)
def test_replay_refuses_what_has_no_meaning(flowshift, options, complaint):
    trace = flowshift.generate("--packets", 10, "--flows", 1)
    assert complaint in flowshift.refuse("replay", MONITOR, trace, *options.split())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("worker: {rings: wait}", "worker.rings: unknown ring policy 'wait'"),
        ("worker: {reframer: {burst: 1}}", "worker.reframer.burst: "),
        ("worker: {reframer: {}}\nclasses: {regular: {slo: {latency: 50us}}}", "worker.reframer: "),
    ],
)
def test_check_refuses_bad_flow_control(flowshift, text, complaint):
    config = flowshift.write("c.yaml", text + "\nchains: [{name: a, functions: [monitor]}]")
    assert complaint in flowshift.refuse("check", config)


@pytest.mark.both_hosts
def test_the_reframer_loses_and_reorders_nothing_under_churn(flowshift):
    trace = flowshift.generate("--packets", 300_000, "--flows", 300, "--zipf", 1, "--size", 64)
    sent = bulk.make_timestamps_unique(trace)
    config = flowshift.write(
        "c.yaml",
        "worker: {reframer: {}, rings: backpressure}\n"
        "chains: [{name: a, functions: [nat: {inside: [10.0.0.0/8], addresses: [203.0.113.1]}]}]",
    )
    assert flowshift.replay(config, trace, *CHURN, "--out", "out.pcap")["moves"]["shard"] > 0
    assert bulk.find_faults(sent, bulk.map_records(flowshift.folder / "out.pcap")) == bulk.Faults()


@pytest.mark.parametrize("rings", ["drop", "backpressure"])
def test_back_pressure_moves_an_overloads_losses_into_the_port(flowshift, rings):
    trace = flowshift.generate("--packets", 30_000, "--flows", 300)
    config = flowshift.write(
        "c.yaml",
        f"worker: {{rings: {rings}, ring_size: 64}}\n"
        "classes: {priority: {match: udp port 53}}\n"
        "chains: [{name: a, functions: [synthetic: {cost: 5us}]}]",
    )
    options = ("--simulate", "--cores", 2, "--policy", "rss", "--rate", "2Mpps")
    lost = set(drops(flowshift.replay(config, trace, *options)))
    assert lost == ({"class_queue_full", "regular_shed"} if rings == "drop" else {"rx_queue_full"})
