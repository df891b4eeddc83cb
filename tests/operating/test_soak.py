"""Twenty minutes of flows that come and go, moves and reloads."""

import os
import signal
import time
from itertools import count
from statistics import median

import pytest

from tests.live.traffic import udp_frame
from tests.operating.daemons import start_controller, start_worker, telemetry, wire

MINUTES = float(os.environ.get("FLOWSHIFT_SOAK_MINUTES", 20))
NAT = "{nat: {inside: [10.0.0.0/8], addresses: [203.0.113.16/28], udp_timeout: 5s}}"


def version(number):
    rule = f"{{deny: tcp port {number % 1000 + 1}}}"
    firewall = f"{{firewall: {{default: allow, udp_timeout: 5s, rules: [{rule}]}}}}"
    policy = ("churn", "slo", "balance")[number % 3]
    return wire(f"{firewall}, {NAT}, monitor", rest=f"control: {{policy: {policy}}}")


@pytest.mark.long
def test_memory_stays_flat(flowshift, traffic):
    file = flowshift.write("wire.yaml", version(0))
    daemons = start_worker(flowshift, file), start_controller(flowshift, file)
    end, sent, samples = time.monotonic() + 60 * MINUTES, count(), []
    for number in count(1):
        for _ in range(100):
            traffic.client.send(udp_frame(next(sent) // 2 % 50_000, 0) for _ in range(40))
            time.sleep(0.02)
        traffic.wait()
        traffic.client.sent.clear()
        traffic.server.received.clear()
        samples.append([int(daemon.status("VmRSS")) for daemon in daemons])
        if time.monotonic() > end:
            break
        file.write_text(version(number))
        daemons[1].process.send_signal(signal.SIGHUP)
        daemons[1].await_event("reloaded", number)

    totals, fifth = telemetry().totals, len(samples) // 5
    print(f"{number - 1} reloads, {totals.flows} flows, {totals.moves.shard} shard moves")
    assert totals.packets_out == next(sent) == 2 * totals.flows
    for name, sizes in zip(("worker", "controller"), zip(*samples, strict=True), strict=True):
        fifths = [median(sizes[part * fifth :][:fifth]) for part in range(5)]
        print(f"{name}: {fifths} KiB")
        assert fifths[-1] < 1.05 * fifths[1]
