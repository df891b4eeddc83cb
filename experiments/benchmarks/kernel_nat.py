"""Our NAT on kernel ports, beside the kernel's own and a bare packet-socket loop.

It needs root, and makes namespaces of its own: client -- (in) middle (out) -- server. CPU time is
the whole machine's, with the senders and the receivers, so nothing else may run meanwhile.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROUNDS, MEASURED_S = 5, 2
FLOWSHIFT = Path(sys.executable).with_name("flowshift")
PACKET_LOOP = "build/release/experiments/benchmarks/packet_loop"
SERVER = "203.0.113.254"
# Every device has the address that generated frames are for, so the bare loop need not change any.
MAC = "02:00:00:00:00:02"
CONFIG = f"""
worker: {{cores: 1}}
ports:
  - {{name: inside, type: TYPE, device: in, address: 10.255.255.254/8}}
  - {{name: outside, type: TYPE, device: out, address: 203.0.113.1/24, gateway: {SERVER}}}
chains:
  - {{name: edge, functions: [nat: {{inside: [10.0.0.0/8], addresses: [203.0.113.1/32]}}]}}
"""
KERNEL_NAT = f"""
ip address add 10.255.255.254/8 dev in
ip address add 203.0.113.1/24 dev out
ip route add default via {SERVER}
sysctl -q net.ipv4.ip_forward=1
nft add table nat
nft add chain nat leaving {{ type nat hook postrouting priority srcnat; }}
nft add rule nat leaving oif out snat to 203.0.113.1
"""
NO_KERNEL_NAT = """
nft flush ruleset
sysctl -q net.ipv4.ip_forward=0
ip address flush dev in
ip address flush dev out
"""


def run(commands: str) -> None:
    for command in commands.strip().splitlines():
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def wire_up() -> None:
    run("mount -t tmpfs tmpfs /run\nip link set lo up\nsysctl -q net.ipv4.ip_forward=0")
    for end, device, address, router in (
        ("client", "in", "10.255.255.253/8", "10.255.255.254"),
        ("server", "out", f"{SERVER}/24", "203.0.113.1"),
    ):
        run(f"""
            ip netns add {end}
            ip netns exec {end} sysctl -q net.ipv4.ip_forward=0
            ip link add {device} up address {MAC} type veth peer name eth0 netns {end}
            ip -n {end} link set eth0 up address {MAC}
            ip -n {end} address add {address} dev eth0
            ip -n {end} neighbour add {router} lladdr {MAC} dev eth0
            ip -n {end} route add default via {router}""")


def set_offloads(state: str) -> None:
    offloads = f"tx {state} tso {state} gso {state}"
    for end, device in (("client", "in"), ("server", "out")):
        run(f"ethtool -K {device} {offloads}\nip netns exec {end} ethtool -K eth0 {offloads}")


@contextmanager
def running(command: str, awaited: bytes = b"") -> Iterator[None]:
    with subprocess.Popen(
        command.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            assert process.stdout
            if awaited and not any(awaited in line for line in process.stdout):
                raise RuntimeError(f"{command} did not start")
            yield
        finally:
            process.terminate()


@contextmanager
def forwarding(contender: str, folder: Path) -> Iterator[None]:
    if contender == "nftables":
        run(KERNEL_NAT)
        yield
        run(NO_KERNEL_NAT)
        return
    (file := folder / "nat.yaml").write_text(CONFIG.replace("TYPE", contender))
    command = f"{PACKET_LOOP} in out" if contender == "loop" else f"{FLOWSHIFT} worker {file}"
    with running(command, b"started"):
        yield


def busy_seconds() -> float:
    user, nice, system, _, _, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")


def received(unit: str) -> int:
    listing = subprocess.check_output(
        ["ip", "-n", "server", "-json", "-stats", "link", "show", "eth0"]
    )
    return int(json.loads(listing)[0]["stats64"]["rx"][unit])


def measure(load: str, count: Callable[[], float]) -> tuple[float, float]:
    """What the server gets in a second, and in a second of CPU time."""
    with running(f"ip netns exec client {load}"):
        start = count()
        while count() < start + 0.01:
            time.sleep(0.05)
        time.sleep(0.5)
        before = count(), time.monotonic(), busy_seconds()
        time.sleep(MEASURED_S)
        amount = count() - before[0]
        return amount / (time.monotonic() - before[1]), amount / (busy_seconds() - before[2])


def tcp(_folder: Path) -> tuple[float, float]:
    with running("ip netns exec server iperf3 -s --forceflush", b"listening"):
        return measure(f"iperf3 -c {SERVER} -t 60", lambda: received("bytes") * 8e-9)


def small_packets(folder: Path) -> tuple[float, float]:
    sending = (
        f"{FLOWSHIFT} trace send {folder}/in.pcap --port eth0 --rate max --preload --loops 1000"
    )
    return measure(sending, lambda: received("packets") * 1e-6)


TESTS = {
    "TCP in Gbps, offloads off": (tcp, "off", ("nftables", "af_packet", "af_xdp")),
    "TCP in Gbps, offloads on": (tcp, "on", ("loop", "nftables", "af_packet")),
    "64-byte UDP in Mpps": (small_packets, "on", ("nftables", "af_packet", "af_xdp")),
}


def main() -> None:
    if sys.argv[1:] != ["inside"]:
        inside = [sys.executable, "-m", __spec__.name, "inside"]
        sys.exit(subprocess.call(["unshare", "--net", "--mount", *inside]))
    wire_up()
    print(
        "| Traffic | Through | A second | Ratio | A CPU second | Ratio |\n|---|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(f"{FLOWSHIFT} trace generate {folder}/in.pcap --packets 100000 --flows 1000 --size 64")
        for title, (test, offloads, contenders) in TESTS.items():
            set_offloads(offloads)
            turns = defaultdict(list)
            for contender in contenders * ROUNDS:
                with forwarding(contender, folder):
                    turns[contender].append(test(folder))
            for contender in contenders:
                pairs = list(zip(turns[contender], turns[contenders[0]], strict=True))
                cells = [title, contender]
                for column in (0, 1):
                    rate = statistics.median(own[column] for own, _ in pairs)
                    ratio = statistics.median(own[column] / first[column] for own, first in pairs)
                    cells += [f"{rate:.2f}", f"{ratio:.2f}"]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
