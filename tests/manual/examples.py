"""Turns the manual's code blocks into a shell script, and runs it. See docs/contributing.md."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from shlex import quote

from tests.support.command import TIMEOUT_S

CHANGES_THE_MACHINE = "# Changes the machine"

# So that a block which lacks its mark fails the test, and does not change the machine.
_HARMLESS = re.compile(r"(flowshift|ip link|for device in|install -d|sed -i|kill) |\w+=\$!$")
# What each daemon prints once it can be used.
READY = {
    "run": "^Forwarding ",
    "worker": '"event": "started"',
    "upgrade": '"event": "started"',
    "controller": "Z Controlling ",
}
_PRELUDE = """
set -o pipefail
await() {
  until grep -qs "$1" "$2"; do
    kill -0 $! || { cat "$2"; return 1; }
    sleep 0.02
  done
}
"""


def blocks(page):
    """Each block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)


def commands(page):
    """Each step as the page has it, and as the script does."""
    for language, text in blocks(page):
        if language == "yaml" and (named := re.match(r"# (\w+\.yaml)\n", text)):
            yield named[1], f"printf %s {quote(text)} > {named[1]}"
        elif language == "python":
            yield "the Python example", f"python -c {quote(text)}"
        elif language == "sh" and text.startswith(CHANGES_THE_MACHINE):
            assert not re.search(r"^(\S*/)?flowshift ", text, re.MULTILINE), f"never run:\n{text}"
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                assert _HARMLESS.match(line), f"not known to be harmless: {line}"
                yield line, _awaited(line) if line.endswith("&") else line


def _awaited(line):
    ready = READY[line.split()[1]]
    return f'log=$(mktemp)\n{line.removesuffix("&")} > "$log" 2>&1 &\nawait {quote(ready)} "$log"'


def run(pages, leaves=()):
    """The first step that failed, or None; and all that was printed.

    `leaves` are files that the pages must have written.
    """
    steps = [step for page in pages for step in commands(page)]
    steps += [(file, f"test -s {quote(file)}") for file in leaves]
    script = _PRELUDE + "".join(
        f"echo {quote(f'$ {shown}')}\n{{ {command}\n}} || exit {number}\n"
        for number, (shown, command) in enumerate(steps, 1)
    )
    # Unlike pytest's own folders, this one can be opened to the user that a worker becomes.
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as output:
        Path(name).chmod(0o755)
        status = _bash(script, name, output)
        output.seek(0)
        logs = [log.read_text() for log in Path(name).glob("tmp.*")]
        return steps[status - 1][0] if status else None, "\n".join([output.read(), *logs])


def _bash(script, folder, output):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path, "HOME": folder, "TMPDIR": folder},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        process_group=0,
        umask=0o022,
    ) as shell:
        try:
            return shell.wait(TIMEOUT_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
