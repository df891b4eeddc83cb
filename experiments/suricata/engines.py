"""Runs each engine on one capture, with the same rules and variables, logging only alerts."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import yaml

from flowshift.experiments.suricata.traffic import write_traffic

#: A rule's sid, the protocol, and a flow's two ends in order.
Pair = tuple[int, str, tuple[str, ...]]


@dataclass(frozen=True)
class Job:
    rules: Path
    variables: Mapping[str, str]
    folder: Path


@dataclass(frozen=True)
class Result:
    pairs: frozenset[Pair]
    alerts: int
    cpu_s: float


def run_suricata(job: Job, capture: Path, program: Path, stock: Path) -> Result:
    """It has its stock settings, but takes up streams as `ids` does. Loading is not timed."""
    settings = yaml.safe_load(stock.read_text())
    settings["vars"]["address-groups"].update(job.variables)
    settings["outputs"] = [
        {"eve-log": {"enabled": True, "filename": "suricata.json", "types": ["alert"]}}
    ]
    settings["stream"].update({"midstream": True, "async-oneside": True})
    settings |= {
        "stats": {"enabled": False},
        "unix-command": {"enabled": False},
        "logging": {"outputs": [{"console": {"enabled": True}}]},
        "classification-file": str(stock.with_name("classification.config")),
        "reference-config-file": str(stock.with_name("reference.config")),
        "threshold-file": os.devnull,
    }
    file = job.folder / "suricata.yaml"
    file.write_text("%YAML 1.1\n---\n" + yaml.safe_dump(settings, sort_keys=False))
    log = job.folder / "suricata.json"
    log.write_text("")

    options: list[str | Path] = [
        "-c",
        file,
        "-S",
        job.rules,
        "-r",
        capture,
        "-l",
        job.folder,
        "-k",
        "none",
    ]
    before_s = _children_cpu_s()
    loading_s = None
    with subprocess.Popen(
        [program, *options, "--runmode", "single"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        for line in process.stdout or ():
            if "Engine started" in line:
                ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
                loading_s = (int(ticks[11]) + int(ticks[12])) / os.sysconf("SC_CLK_TCK")
    if process.returncode != 0 or loading_s is None:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return _result(log, _children_cpu_s() - before_s - loading_s)


def run_flowshift(job: Job, capture: Path, options: Sequence[str] = ("--cores", "1")) -> Result:
    """The time is of all its processes, less what they take to replay a single packet."""
    ids = {"rules": str(job.rules), "vars": dict(job.variables), "log": "flowshift.json"}
    file = job.folder / "flowshift.yaml"
    file.write_text(yaml.safe_dump({"chains": [{"name": "c", "functions": [{"ids": ids}]}]}))
    log = job.folder / "flowshift.json"

    def cpu_s(played: Path) -> float:
        log.write_text("")
        before_s = _children_cpu_s()
        program = Path(sys.executable).with_name("flowshift")
        command: list[str | Path] = [program, "replay", file, played, *options]
        subprocess.run(command, check=True, capture_output=True)
        return _children_cpu_s() - before_s

    single = job.folder / "single.pcap"
    write_traffic(single, ["alert udp any any -> any any (sid:1;)"], count=1, seed=1)
    # The first run may have to compile the rules.
    loading_s = min(cpu_s(single), cpu_s(single))
    return _result(log, cpu_s(capture) - loading_s)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _result(log: Path, cpu_s: float) -> Result:
    pairs = []
    for line in log.read_bytes().splitlines():
        alert = json.loads(line.decode(errors="replace"))
        ends = sorted(_end(alert, side) for side in ("src", "dest"))
        pairs.append((alert["alert"]["signature_id"], alert["proto"], tuple(ends)))
    return Result(frozenset(pairs), len(pairs), cpu_s)


def _end(alert: Mapping[str, str], side: str) -> str:
    port = alert.get(f"{side}_port", 0) if alert["proto"] in ("TCP", "UDP") else 0
    return f"{ip_address(alert[f'{side}_ip'])} port {port}"
