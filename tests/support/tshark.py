"""Checksums, as Wireshark judges them."""

import subprocess
from collections import Counter

from tests.support import tools

_PROTOCOLS = ("ip", "tcp", "udp", "icmp", "icmpv6")
_VERDICTS = {"0": "bad", "1": "good"}


def checksum_verdicts(path, first=None):
    """How many checksums are "good" and "bad", in the whole file or its first packets."""
    fields = _statuses(path, *(["-c", str(first)] if first else []))
    return Counter(_VERDICTS[s] for s in fields.replace(",", " ").split() if s in _VERDICTS)


def verdicts_by_time(path):
    """A line for each packet, with its timestamp and the status of each checksum."""
    return Counter(_statuses(path, "-eframe.time_epoch").splitlines())


def _statuses(path, *options):
    command = [
        tools.require("tshark"),
        "-n",
        "-r",
        path,
        "-T",
        "fields",
        *options,
    ]
    command += [f"-o{protocol}.check_checksum:TRUE" for protocol in ("ip", "tcp", "udp")]
    command += [f"-e{protocol}.checksum.status" for protocol in _PROTOCOLS]
    command += ["-otcp.analyze_sequence_numbers:FALSE", "-otcp.desegment_tcp_streams:FALSE"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
