"""The helper that opens renewed keys, which the worker's own user may not read.

A request is the path of one of those files.
"""

import errno
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from flowshift.controller.helpers import Answer, Capability, start_helper
from flowshift.controller.tls import FILES


def start_key_helper(folders: Sequence[Path]) -> int:
    """See start_helper()."""
    homes = {str(folder / name): folder.resolve() for folder in folders for name in FILES}

    def handle(request: str, _files: Sequence[int], cleanup: ExitStack) -> Answer:
        home = homes[request]
        place = os.open(request, os.O_PATH)
        cleanup.callback(os.close, place)
        # A worker that can write the folder must not get other files by a symbolic link.
        link = Path(f"/proc/self/fd/{place}")
        if not link.readlink().is_relative_to(home) or not link.is_file():
            raise OSError(errno.EACCES, "it is not a regular file inside the certificates' folder")
        return Answer(descriptor=cleanup.enter_context(link.open("rb")).fileno())

    return start_helper("flowshift-keys", [Capability.DAC_READ_SEARCH], lambda: handle)
