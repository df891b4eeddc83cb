"""What a user is told when BESS, the plugin or an argument is wrong."""

import errno
import re
import shutil

import pytest

from flowshift.controller.bess.api import BessError
from tests.live.running import WIRE
from tests.support import bess
from tests.support.command import MONITOR, Flowshift


def refusal(folder, **environment):
    with Flowshift(folder, **environment) as flowshift:
        trace = flowshift.generate("--packets", 10)
        said = flowshift.refuse("replay", MONITOR, trace, "--host", "bess")
        assert not flowshift.workers()
        return said


def test_no_bessd(tmp_path):
    said = refusal(tmp_path, BESS_ROOT="", PATH=str(tmp_path))
    assert "no bessd is on PATH; set BESS_ROOT" in said
    assert f"{tmp_path}/core/bessd is missing" in refusal(tmp_path, BESS_ROOT=str(tmp_path))


def test_a_state_file_is_refused(flowshift):
    file = flowshift.write("wire.yaml", WIRE.read_text() + "worker: {state: flows.state}\n")
    said = flowshift.refuse("run", file, "--host", "bess")
    assert "worker.state: a worker in BESS has no state file" in said


@bess.needed
def test_no_plugin(tmp_path):
    said = refusal(tmp_path, FLOWSHIFT_BESS_PLUGIN="nowhere.so")
    assert "nowhere.so is missing; run `make build BESS_ROOT=...`" in said


def plugin_with(folder, old, new):
    original = bess.PLUGIN.read_bytes()
    assert old in original
    (folder / "other.so").write_bytes(original.replace(old, new))
    shutil.copy(bess.PLUGIN.with_name("api.desc"), folder)
    return str(folder / "other.so")


@bess.needed
def test_a_plugin_for_another_version(tmp_path):
    version = re.search(r'"(.+)"', (bess.TREE / "core/version.h").read_text())[1]
    other = "x" * len(version)
    plugin = plugin_with(tmp_path, version.encode() + b"\0", other.encode() + b"\0")
    said = refusal(tmp_path, FLOWSHIFT_BESS_PLUGIN=plugin)
    assert re.search(f"built for BESS {other} .* but this is BESS {re.escape(version)} ", said)


@bess.needed
def test_a_plugin_that_needs_what_this_bess_lacks(tmp_path):
    plugin = plugin_with(tmp_path, b"RegisterTask", b"RegisterTusk")
    assert "may be for another BESS" in refusal(tmp_path, FLOWSHIFT_BESS_PLUGIN=plugin)


@bess.needed
def test_wrong_module_arguments(flowshift, bessd, address):
    api = bessd.api

    def refuse(mclass, cause, **argument):
        with pytest.raises(BessError, match=cause) as refused:
            api.add_module("wrong", mclass, **argument)
        return refused.value.errno

    assert refuse("FlowshiftWorking", "create a Flowshift module before") == errno.EINVAL
    refuse("Flowshift", "cannot listen on unix:/nowhere/grpc", listen="unix:/nowhere/grpc")
    refuse("Flowshift", "'replay.traces' must name", listen=address, replay={"loops": 2})
    refuse("Flowshift", "positive rate", listen=address, replay={"traces": [b"x"], "pps": 0})
    refuse("Flowshift", "caf\ufffd.pcap", listen=address, replay={"traces": [b"caf\xe9.pcap"]})

    api.add_module("agent", "Flowshift", listen=address)
    refuse("Flowshift", "it is in use", listen=address)
    with pytest.raises(BessError, match="not configured"):
        api.command("agent", "stop")
    null = api.pack("PMDPortArg", {"vdev": "net_null0"})
    api.call("CreatePort", name="p", driver="PMDPort", arg=null)
    refuse("FlowshiftOffloading", "no Flowshift module is named %s", agent="%s")
    refuse("FlowshiftWorking", "'size' must be a power of two from 64 to 1048576, not 9", size=9)
    refuse("FlowshiftWorking", "no port is named q", ports=["p", "q"])
    refuse("FlowshiftWorking", "at most two", ports=["p", "p", "p"])
    refuse("FlowshiftWorking", "p has no receive queue 256", ports=["p"], qid=256)
    refuse("FlowshiftWorking", "'qid' needs 'ports'", qid=1)
    with pytest.raises(BessError, match=r"must be a \S+WorkingArg, not a \S+PMDPortArg"):
        api.call("CreateModule", mclass="FlowshiftWorking", arg=null)

    api.add_module("core", "FlowshiftWorking", ports=["p"])
    refuse("FlowshiftWorking", "another module reads queue 0 of p", ports=["p"])
    file = flowshift.write("c.yaml", f"{MONITOR.read_text()}worker: {{address: '{address}'}}")
    said = flowshift.refuse("controller", file, "--cores", 2)
    assert "worker.cores: is 2, but the pipeline has 1" in said
