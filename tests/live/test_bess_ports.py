"""Real packets between network namespaces, through a bessd."""

import shutil
import subprocess
import sys

from flowshift.controller.bess.daemon import Bessd
from tests.bess.pipelines import Controller
from tests.live.running import WIRE, Run
from tests.live.test_kernel_ports import CHURN, assert_verified, send_until
from tests.support import bess
from tests.support.command import MONITOR, ROOT, TIMEOUT_S

pytestmark = bess.needed

TTL = 14 + 8


def test_run_lays_out_the_ports(flowshift, traffic):
    run = Run(flowshift, WIRE, *CHURN, "--host", "bess")
    send_until(traffic, lambda: run.telemetry().totals.moves.shard >= 1000)
    _, report = run.stop()
    assert_verified(flowshift, traffic)
    assert report["packets"]["in"] == report["packets"]["out"] == traffic.sent
    assert report["offloaded_packets"] > 0


def test_an_interface_that_does_not_exist(flowshift, network):
    file = flowshift.write("c.yaml", WIRE.read_text().replace("veth1", "veth9"))
    said = flowshift.refuse("run", file, "--host", "bess")
    assert "port outside (veth9): no such interface" in said


def test_the_example_script(flowshift, traffic):
    folder, address = flowshift.folder, f"unix:{flowshift.temp_dir}/grpc"
    for part in ("bessctl", "pybess"):
        shutil.copytree(bess.TREE / part, folder / part)
    shutil.copy(bess.PLUGIN.with_name("flowshift_msg_pb2.py"), folder / "pybess/plugin_pb")
    with Bessd(flowshift.temp_dir) as bessd:
        connect = ["daemon", "connect", f"unix:{flowshift.temp_dir}/bess"]
        script = ["run", "file", ROOT / "configs/edge.bess", f"LISTEN='{address}'"]
        bessctl = [sys.executable, folder / "bessctl/bessctl", *connect, "--", *script]
        subprocess.run(bessctl, check=True, timeout=TIMEOUT_S)

        controller = Controller(flowshift, address, "--policy", "churn", config=MONITOR)
        send_until(traffic, lambda: bessd.api.command("agent", "get_summary").shard_moves >= 500)
        bessd.api.command("agent", "stop")
        controller.finish()

    assert_verified(flowshift, traffic)
    assert traffic.server.received[0][1][TTL] == traffic.client.sent[0][1][TTL] - 1
