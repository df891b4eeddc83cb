"""Checksums, as Wireshark judges them."""

import subprocess
from collections import Counter

_PROTOCOLS = ("ip", "tcp", "udp", "icmp")
_VERDICTS = {"0": "bad", "1": "good"}


def checksum_verdicts(path, first=None):
    """How many checksums are "good" and "bad", in the whole file or its first packets."""
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-E", "separator=,"]
    command += [f"-o{protocol}.check_checksum:TRUE" for protocol in ("ip", "tcp", "udp")]
    command += [f"-e{protocol}.checksum.status" for protocol in _PROTOCOLS]
    command += ["-otcp.analyze_sequence_numbers:FALSE", "-otcp.desegment_tcp_streams:FALSE"]
    command += ["-c", str(first)] if first else []
    fields = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Counter(_VERDICTS[s] for s in fields.replace(",", " ").split() if s in _VERDICTS)
