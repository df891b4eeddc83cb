"""DPDK's and the kernel's real drivers, on emulated NICs. This shows correctness, never speed."""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.live.hosts import POOL, Hosts
from tests.live.numbered import Numbered, await_path
from tests.live.running import config
from tests.nics.guest import MODELS, PATIENCE_S, Guest
from tests.support import bess
from tests.support.command import drops, wait_until

pytestmark = pytest.mark.nics

FLOWSHIFT = Path(sys.executable).with_name("flowshift")
NAT = "{nat: {inside: [10.0.0.0/8], addresses: [203.0.113.16/28]}}"
SIDES = ("address: 10.0.0.1/24", "address: 203.0.113.1/24, gateway: 203.0.113.254")
# The guest has little memory, and touches it slowly.
SMALL = "worker: {max_flows: 10000, hold_size: 16384}"
KERNEL_DRIVERS = {"igb": "igb", "virtio-queues": "virtio_net"}
PAIRS = {
    **{name: name for name in MODELS},
    **{f"kernel-{name}": name for name in KERNEL_DRIVERS},
    "bess": "igb",
}
ROUNDS = 160
# How long a hand-off waits for a NIC that says that it still has a packet.
TRANSMISSION_LIMIT_US = 100_000


@pytest.fixture(scope="module")
def guest():
    with ExitStack() as cleanup:
        guest = Guest(cleanup, Path(cleanup.enter_context(tempfile.TemporaryDirectory())), PAIRS)
        guest.run("cd /shared; export PATH=/usr/sbin:/usr/bin TMPDIR=/dev/shm; modprobe tun")
        guest.hosts = {
            name: Hosts(wires, cleanup) for name, wires in guest.wires.items() if name != "bess"
        }
        yield guest


@pytest.fixture
def cleanup():
    with ExitStack() as cleanup:
        yield cleanup


class Run:
    """`flowshift run` in the guest, on three cores under `churn`."""

    def __init__(self, guest, cleanup, text, options="--policy churn"):
        self._guest = guest
        (guest.folder / "c.yaml").write_text(text)
        guest.run(f"rm -f log report.json; {FLOWSHIFT} prepare c.yaml")
        command = f"{FLOWSHIFT} run c.yaml --cores 3 {options} --json report.json"
        guest.run(
            f": >log; {{ BESS_ROOT={os.environ.get('BESS_ROOT', '')} {command} >>log 2>&1 & }}"
        )
        guest.run("run=$!")
        cleanup.callback(lambda: print("", self.log(), sep="\n"))
        cleanup.callback(guest.run, "kill $run; wait $run", check=False)
        self.await_line("Forwarding")

    def log(self):
        return (self._guest.folder / "log").read_text()

    def await_line(self, text, times=1):
        wait_until(lambda: self.log().count(text) >= times or "error" in self.log(), "", PATIENCE_S)
        assert self.log().count(text) >= times, self.log()

    def await_links(self):
        """A link may go down and come up again just after its device has started."""
        before = None
        while (log := self.log()) != before or log.count(" is down") > log.count(" is up"):
            before = log
            time.sleep(3)

    def stop(self):
        self._guest.run("kill $run; wait $run || { cat log; false; }")
        report = json.loads((self._guest.folder / "report.json").read_text())
        packets = report["packets"]
        assert packets["in"] == packets["out"] + sum(packets["dropped"].values())
        print("hand-off pauses in microseconds:", report["handoff_pause_us"])
        return report


def routed(kind, devices, more="", rest=SMALL):
    ports = [
        f"type: {kind}, device: '{device}', queue_size: 1024, {side}, {more}"
        for device, side in zip(devices, SIDES, strict=True)
    ]
    return config(*ports, functions=NAT, rest=rest)


def check_traffic(run, hosts, cleanup, folder):
    """Returns the run's report."""
    run.await_links()
    numbered = Numbered(hosts, cleanup)
    numbered.exchange(ROUNDS)
    numbered.exchange(1, size=1500 - 28)
    assert {address for address, _ in numbered.sources} <= POOL
    content = random.Random(1).randbytes(5_000_000)
    (folder / "large").write_bytes(content)
    with hosts.serving(folder):
        assert hosts.curl("large") == content
    report = run.stop()
    assert report["packets"]["out"] > numbered.sent
    assert report["reordered"] == report["steering"]["reta_failures"] == 0
    assert report["moves"]["shard"] > 100
    return report


@pytest.mark.parametrize("model", MODELS)
def test_the_routed_nat_on_dpdks_driver(guest, cleanup, tmp_path, model):
    run = Run(guest, cleanup, routed("pci", guest.wires[model].addresses))
    report = check_traffic(run, guest.hosts[model], cleanup, tmp_path)
    # With a drained port, a hand-off does not wait for the limit. Emulation stretches the tail.
    assert report["handoff_pause_us"]["p50"] < TRANSMISSION_LIMIT_US / 2
    has_reta = report["steering"]["reta_writes"] > 0
    assert has_reta != ("without a RETA" in run.log())
    assert has_reta or model not in ("igb", "virtio-rss")


@pytest.mark.parametrize("model", KERNEL_DRIVERS)
def test_the_routed_nat_over_af_xdp(guest, cleanup, tmp_path, model):
    name = f"kernel-{model}"
    guest.run(f"modprobe {KERNEL_DRIVERS[model]}")
    devices = [
        guest.run(f"ls $(find /sys/bus/pci/devices/{address}/ -name net)").strip()
        for address in guest.wires[name].addresses
    ]
    for device in devices:
        guest.run(f"ip link set {device} up")
    run = Run(guest, cleanup, routed("af_xdp", devices))
    report = check_traffic(run, guest.hosts[name], cleanup, tmp_path)
    assert [port["zero_copy"] for port in report["ports"]] == [True, True]


def test_jumbo_frames_and_a_pulled_link(guest, cleanup):
    wires, hosts = guest.wires["igb"], guest.hosts["igb"]
    for space, device in (
        (hosts.client, 0),
        (wires.server, 0),
        (wires.server, 1),
        (hosts.server, 0),
    ):
        space.run(f"ip link set eth{device} mtu 9000")
        cleanup.callback(space.run, f"ip link set eth{device} mtu 1500")
    run = Run(guest, cleanup, routed("pci", wires.addresses, "mtu: 9000"))
    run.await_links()
    numbered = Numbered(hosts, cleanup)
    numbered.exchange(4, size=9000 - 28)
    returns = run.log().count("port p1 is up")
    guest.set_link(wires.names[1], is_up=False)
    run.await_line("port p1 is down: it has no carrier", returns + 1)
    guest.set_link(wires.names[1], is_up=True)
    run.await_line("port p1 is up", returns + 1)
    numbered.exchange(4, size=9000 - 28)
    assert not drops(run.stop())


TRUNK = """
ports:
  - name: trunk
    type: af_packet
    device: trunk
    vlans:
      - {id: 100, address: [10.100.0.1/24, "2001:db8:100::1/64"]}
      - {id: 200, address: 10.200.0.1/24}
  - {name: outside, type: af_packet, device: uplink, address: [192.0.2.1/24, "2001:db8::1/64"]}
chains:
  - name: edge
    functions:
      - firewall: {default: allow, rules: [{deny: any, from: trunk.200, to: trunk.100}]}
      - nat: {inside: [10.0.0.0/8], addresses: [192.0.2.16]}
"""


def test_vlan_sub_interfaces(guest, cleanup):
    """The guest's kernel has 8021q, which the machine's own may lack."""
    guest.run("modprobe -a veth 8021q; ip link add trunk up type veth peer name switch")
    guest.run("ip netns add far; ip link add uplink up type veth peer name eth0 netns far")
    guest.run("ip link set switch up")
    for name, subnet in (("v100", "10.100.0"), ("v200", "10.200.0"), ("far", "192.0.2")):
        if name != "far":
            guest.run(f"ip netns add {name}")
            guest.run(f"ip link add link switch name eth0 netns {name} type vlan id {name[1:]}")
        guest.run(f"ip -n {name} link set eth0 up; ip -n {name} address add {subnet}.2/24 dev eth0")
        if name != "far":
            guest.run(f"ip -n {name} route add default via {subnet}.1")
    for name, subnet in (("v100", "2001:db8:100:"), ("far", "2001:db8:")):
        guest.run(f"ip netns exec {name} sysctl net.ipv6.conf.eth0.disable_ipv6=0")
        guest.run(f"ip -n {name} address add {subnet}:2/64 dev eth0 nodad")
        guest.run(f"ip -n {name} route add default via {subnet}:1")

    run = Run(guest, cleanup, TRUNK + SMALL)
    for name, target in (
        ("v100", "10.100.0.1"),
        ("v100", "192.0.2.2"),
        ("v100", "2001:db8::2"),
        ("v100", "10.200.0.2"),
        ("v200", "192.0.2.2"),
    ):
        guest.run(f"ip netns exec {name} ping -c 2 -w 60 -s 1452 {target}")
    guest.run("! ip netns exec v200 ping -c 2 -W 2 10.100.0.2")
    assert run.stop()["packets"]["dropped"]["firewall_denied"] == 2


@bess.needed
def test_the_nat_on_a_wire_in_bess(guest, cleanup):
    wires = guest.wires["bess"]
    for end, address in ((wires.client, "10.0.0.2"), (wires.server, "198.51.100.2")):
        end.run(
            "ip link set eth0 address 02:00:00:00:00:01 arp off",
            f"ip address add {address} dev eth0",
            "ip route add default dev eth0",
        )
    ports = [f"type: pci, device: '{address}', queue_size: 1024" for address in wires.addresses]
    rest = "worker: {host: bess, max_flows: 10000, hold_size: 1024}"
    run = Run(guest, cleanup, config(*ports, functions=NAT, rest=rest))
    await_path(wires, PATIENCE_S / 10)
    numbered = Numbered(wires, cleanup)
    numbered.exchange(ROUNDS)
    report = run.stop()
    assert {address for address, _ in numbered.sources} <= POOL
    assert report["reordered"] == 0
    assert report["moves"]["shard"] > 100
