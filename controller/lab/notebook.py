"""The finished runs of an experiment, each written down as it ends."""

import fcntl
import json
import os
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flowshift.controller.errors import InputError
from flowshift.controller.lab.metrics import Values

VERSION = 1


@dataclass(frozen=True)
class Entry:
    #: Of all that decides the run, so that a changed set-up is run again.
    fingerprint: str
    values: Values
    timeline: list[Values]
    warnings: list[str]
    #: The build and the host.
    origin: dict[str, Any]
    finished: str


class Notebook:
    """A file of JSON lines, which one process at a time appends to."""

    def __init__(self, path: Path, *, restart: bool) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._file = path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.entries = {} if restart else self._read()
        except BlockingIOError:
            self.close()
            raise InputError(f"{path.parent}: another experiment is running there") from None
        except InputError:
            self.close()
            raise
        if restart:
            self._file.truncate(0)

    def close(self) -> None:
        self._file.close()

    def add(self, entry: Entry) -> None:
        line = json.dumps({"version": VERSION, **asdict(entry)}) + "\n"
        with self._lock:
            self._file.write(line.encode())
            self._file.flush()
            os.fsync(self._file.fileno())
            self.entries[entry.fingerprint] = entry

    def _read(self) -> dict[str, Entry]:
        entries, whole_bytes = {}, 0
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            if not line.endswith(b"\n"):  # The machine went down while it was written.
                self._file.truncate(whole_bytes)
                break
            whole_bytes += len(line)
            if line.strip():
                entry = self._parse(line, number)
                entries[entry.fingerprint] = entry
        return entries

    def _parse(self, line: bytes, number: int) -> Entry:
        try:
            fields = dict(json.loads(line))
            if (version := fields.pop("version")) == VERSION:
                return Entry(**fields)
            cause = f"version {version}, but this release reads {VERSION}"
        except (ValueError, TypeError, KeyError):
            cause = "not the record of a run; remove the line, or pass --restart"
        raise InputError(f"{self._path}:{number}: {cause}")
