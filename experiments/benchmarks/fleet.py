"""Whether one controller keeps its period for many simulated workers, whose loads keep changing."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import numpy as np

from flowshift.controller.config.loader import load_source
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.supervisor import Overrides, Supervisor
from flowshift.controller.process import WorkerProcess
from flowshift.controller.units import SECOND
from flowshift.v1.telemetry_pb2 import Telemetry

WORKERS = int(sys.argv[1]) if sys.argv[1:] else 32
PERIOD_S = 0.1
RUN_S, WARM_UP_S = 60, 3
# A costly function needs several cores at rates that take little time to simulate.
CONFIG = """
worker: {{address: '{address}', cores: 8, max_flows: 100000}}
chains: [{{name: edge, functions: [{{synthetic: {{cost: 1ms}}}}, monitor]}}]
classes:
  priority: {{match: udp port 53, slo: {{latency: 25ms, percentile: 99}}}}
  regular: {{slo: {{latency: 100ms, percentile: 99}}}}
control: {{policy: slo, long: 1s, short: 100ms}}
"""


class PacedSupervisor(Supervisor):
    """A simulated worker ticks as soon as it is answered, so each tick is held until it is due."""

    def measure(self, start: float) -> list[float]:
        """How long after it was due each tick was answered."""
        self._start = start
        self._delays: list[float] = []
        self.run()
        return self._delays

    def ticked(self, telemetry: Telemetry) -> None:
        super().ticked(telemetry)
        virtual_s = telemetry.time_ns / SECOND
        if virtual_s > WARM_UP_S:
            self._delays.append(time.monotonic() - self._start - virtual_s)
        if virtual_s > RUN_S:
            self.stop()

    def _note_arrival(self, telemetry: Telemetry) -> bool:
        time.sleep(max(0, self._start + telemetry.time_ns / SECOND - time.monotonic()))
        return super()._note_arrival(telemetry)


def load_of(worker: int) -> str:
    rates = np.random.default_rng(worker).integers(400, 4000, RUN_S // 5)
    return ",".join(f"{rate}:{10 * SECOND}" for rate in rates)


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with ExitStack() as scope:
        folder = Path(scope.enter_context(tempfile.TemporaryDirectory()))
        trace, flowshift = folder / "in.pcap", Path(sys.executable).with_name("flowshift")
        generate = ["trace", "generate", str(trace), "--packets", "20000", "--flows", "2000"]
        subprocess.run([flowshift, *generate], check=True, capture_output=True)
        log, supervisors = Log(as_json=False, name_workers=True), []
        for number in range(WORKERS):
            arguments = ["--simulate", "--preload", f"--load={load_of(number)}", str(trace)]
            worker = scope.enter_context(WorkerProcess("replay", arguments))
            (file := folder / f"{number}.yaml").write_text(CONFIG.format(address=worker.address))
            supervisors.append(PacedSupervisor(load_source(file), Overrides(number), log))

        scope.enter_context(redirect_stdout(scope.enter_context(Path(os.devnull).open("w"))))
        # Workers that start apart tick apart.
        starts = time.monotonic() + 1 + np.random.default_rng(0).random(WORKERS)
        began, cpu_before = time.monotonic(), cpu_s()
        with ThreadPoolExecutor(WORKERS) as threads:
            delays = np.concatenate(list(threads.map(PacedSupervisor.measure, supervisors, starts)))
        share = (cpu_s() - cpu_before) / (time.monotonic() - began)

    median, p99, longest = 1000 * np.percentile(delays, [50, 99, 100])
    plans = sum(supervisor.view.plans for supervisor in supervisors)
    print(f"{WORKERS} simulated workers: {len(delays):,} ticks and {plans:,} plans")
    print(f"answered after {median:.1f} ms (median), {p99:.1f} (p99) and {longest:.1f} (longest)")
    print(f"{np.mean(delays > PERIOD_S):.2%} later than the period; {share:.0%} of a CPU")


if __name__ == "__main__":
    main()
