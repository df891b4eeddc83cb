"""CPU time per packet in each SmartNIC mode, with the XDP program on veth.

It needs root, and makes a network namespace of its own.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowshift.controller.client import WorkerClient

MODES = ("off", "software", "hybrid", "hardware")
ROUNDS, PPS, WARM_UP_S, MEASURED_S = 3, 50_000, 4, 4
ADDRESS = "127.0.0.1:7470"
CONFIG = """
worker: {cores: 1, max_flows: 200000}
ports: [{name: a, type: af_packet, device: in}, {name: b, type: af_packet, device: out}]
chains:
  - name: edge
    functions:
      - firewall: {default: allow}
      - nat: {inside: [10.0.0.0/8], addresses: [203.0.113.0/28]}
classes: {priority: {match: udp}}
"""
FLOWSHIFT = Path(sys.executable).with_name("flowshift")


def wire_up() -> None:
    commands = ["sysctl -qe net.ipv6.conf.default.disable_ipv6=1", "ip link set lo up"]
    for device, peer in (("in", "source"), ("out", "sink")):
        commands += [
            f"ip link add {device} up type veth peer name {peer}",
            f"ip link set {peer} up",
            f"ethtool -K {device} rxvlan off",
            f"ethtool -K {peer} gro on",
        ]
    for command in commands:
        subprocess.run(command.split(), check=True)


@contextmanager
def running(*arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(FLOWSHIFT), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def thread_ns(process: int, name: str) -> int:
    for thread in Path(f"/proc/{process}/task").iterdir():
        if (thread / "comm").read_text() == f"{name}\n":
            return int((thread / "schedstat").read_text().split()[0])
    raise LookupError(name)


def measure(file: Path, trace: Path) -> list[float]:
    """Per packet: the core's and the agent's time, and the shares on the NIC."""
    with running("worker", file) as worker, WorkerClient(ADDRESS) as client:
        assert worker.stderr
        if b"started" not in (line := worker.stderr.readline()):
            raise RuntimeError(line.decode())

        def read() -> list[int]:
            totals = client.describe().telemetry.totals
            agent = thread_ns(worker.pid, "agent")
            return [
                totals.packets_in,
                totals.busy_ns,
                agent,
                totals.nic.tagged_packets,
                totals.nic.forwarded_packets,
            ]

        with (
            running("controller", file),
            running("trace", "send", trace, "--port", "source", "--rate", f"{PPS}pps"),
        ):
            while not (client.describe().controller and read()[0]):
                time.sleep(0.01)
            time.sleep(WARM_UP_S)
            before = read()
            time.sleep(MEASURED_S)
            after = read()
    packets, *growths = (new - old for old, new in zip(before, after, strict=True))
    return [growth / packets for growth in growths]


def main() -> None:
    if sys.argv[1:] != ["inside"]:
        sys.exit(
            subprocess.call(["unshare", "--net", sys.executable, "-m", __spec__.name, "inside"])
        )
    wire_up()
    results: dict[str, list[list[float]]] = {mode: [] for mode in MODES}
    with tempfile.TemporaryDirectory() as folder:
        file, trace = Path(folder, "nic.yaml"), Path(folder, "in.pcap")
        shape = "--packets 1000000 --flows 100000 --zipf 1.1 --size 64"
        subprocess.run(
            [str(FLOWSHIFT), "trace", "generate", str(trace), *shape.split()], check=True
        )
        for mode in MODES * ROUNDS:
            file.write_text(CONFIG + f"smartnic: {{mode: {mode}, table: 1000}}" * (mode != "off"))
            results[mode].append(measure(file, trace))

    print(f"{'mode':10}{'core ns':>9}{'agent ns':>10}{'tagged':>8}{'forwarded':>11}")
    for mode, rounds in results.items():
        core, agent, tagged, forwarded = map(statistics.median, zip(*rounds, strict=True))
        print(f"{mode:10}{core:9.0f}{agent:10.0f}{tagged:8.0%}{forwarded:11.0%}")


if __name__ == "__main__":
    main()
