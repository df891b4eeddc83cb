"""The network of docs/gateway.md, made by that page's own commands.

Its shell has its own network, processes and /run, so nothing of it outlives a test.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from shlex import quote

from tests.manual.examples import blocks
from tests.support.command import ROOT, TIMEOUT_S, wait_until

PAGE = ROOT / "docs/gateway.md"
SERVER, SERVER6 = "198.51.100.2", "2001:db8:ffff::2"

_SERVERS = ROOT / "build/servers"
_END = "end of command:"
_ALONE = ("--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")


class Lab:
    def __init__(self, folder: Path):
        assert _SERVERS.exists(), "run `make test-programs`"
        self.folder = folder
        programs = [Path(sys.executable).parent, _SERVERS / "usr/sbin", _SERVERS / "usr/bin"]
        libraries = [_SERVERS / "usr/lib", *_SERVERS.glob("usr/lib/*-linux-*")]
        self._shell = subprocess.Popen(
            ["unshare", *_ALONE, "bash"],
            cwd=folder,
            env={
                "PATH": ":".join(map(str, [*programs, os.environ["PATH"], "/usr/sbin:/sbin"])),
                "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
                "HOME": str(folder),
                "TMPDIR": str(folder),
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            umask=0o022,
        )
        # nginx makes its folders under /var/lib, and BIRD its own under /run.
        self.run("mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /var/lib")
        self.run("mkdir /var/lib/nginx /run/bird && ip link set lo up")

    def close(self):
        with self._shell:
            self._shell.kill()

    def follow_page(self, edit=lambda text: text):
        """All that its commands printed."""
        printed = []
        for language, text in blocks(edit(PAGE.read_text())):
            if named := re.match(r"# (\w+\.\w+)\n", text):
                (self.folder / named[1]).write_text(text)
            lines = filter(None, text.splitlines() if language == "sh" else ())
            printed += (
                self.start_worker() if each[-1] == "&" else self.run(each) for each in lines
            )
        return "".join(printed)

    def start_worker(self):
        assert "\nflowshift worker gateway.yaml &\n" in PAGE.read_text()
        log = self.folder / "worker.log"
        log.write_text("")
        self.start("flowshift worker gateway.yaml", log.name, "worker")
        wait_until(lambda: '"started"' in log.read_text() or not self.works("kill -0 $worker"))
        assert '"started"' in log.read_text(), log.read_text()
        return ""

    def start(self, command, log="/dev/null", name="last"):
        """The shell's variable `name` gets its process id."""
        self._send(f"{command} > {log} 2>&1 < /dev/null & {name}=$!")

    def attempt(self, command, at=None):
        """Its status, and what it printed. Daemons that it starts do not hold it up."""
        place = f"ip netns exec {at} " if at else ""
        script = f"timeout {TIMEOUT_S} {place}bash -c {quote(command)}"
        status = self._send(f"(export worker last; {script}) > output 2>&1 < /dev/null")
        output = self.folder / "output"
        text = output.read_text()
        output.unlink()
        return status, text

    def works(self, command, at=None):
        return self.attempt(command, at)[0] == 0

    def run(self, command, at=None):
        status, text = self.attempt(command, at)
        assert status == 0, f"{command}\n{text}"
        return text

    def python(self, program, at):
        return self.run(f"python -c {quote(program)}", at)

    def status(self):
        return json.loads(self.run("flowshift status --json"))

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def _send(self, line):
        print(f'{line}\necho "{_END} $?"', file=self._shell.stdin, flush=True)
        return int(self._shell.stdout.readline().removeprefix(_END))
