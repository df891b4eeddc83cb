"""The controller's log: lines for people, or the same JSON as a worker writes."""

import json
import sys
import threading
from contextlib import suppress
from typing import Literal

from flowshift.controller.messages import printable, timestamp

Level = Literal["info", "warning", "error"]


class Log:
    """Any thread may write to it. A log that cannot be written stops nothing."""

    def __init__(self, *, as_json: bool, name_workers: bool) -> None:
        self._as_json = as_json
        self._name_workers = name_workers
        self._lock = threading.Lock()

    def write(self, level: Level, worker: str, event: str, message: str, **fields: object) -> None:
        time = timestamp()
        if self._as_json:
            record = {"time": time, "level": level, "worker": worker, "event": event}
            text, stream = json.dumps({**record, "message": message, **fields}), sys.stderr
        else:
            prefix = (
                f"{time} " + f"{level}: " * (level != "info") + f"{worker}: " * self._name_workers
            )
            text = "\n".join(printable(prefix + line) for line in message.split("\n"))
            stream = sys.stdout if level == "info" else sys.stderr
        with self._lock, suppress(OSError):
            print(text, file=stream, flush=True)


def log_differences(log: Log, worker: str, lines: list[str]) -> None:
    """Logs how a new configuration differs from the running one, if it does."""
    if lines:
        log.write("info", worker, event="differences", message="\n".join(lines))
