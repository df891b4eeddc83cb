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

from tests.manual.examples import CHANGES_THE_MACHINE, READY, blocks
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
        """Up to a gateway that forwards. Returns all that the page's commands printed."""
        return self.follow(edit(PAGE.read_text()).split("## Add a controller")[0])

    def follow(self, page):
        printed = []
        for language, text in blocks(page):
            if named := re.match(r"# (\w+\.\w+)\n", text):
                (self.folder / named[1]).write_text(text)
            elif language == "sh" and not text.startswith(CHANGES_THE_MACHINE):
                printed += map(self._follow_line, filter(None, text.splitlines()))
        return "".join(printed)

    def _follow_line(self, line):
        if line.endswith("&"):
            self._start_daemon(line.removesuffix("&"))
        elif line.startswith("wait ") or line.endswith("=$!"):  # These need the shell itself.
            assert self._send(line) == 0, line
        else:
            return self.run(line)
        return ""

    def start_worker(self):
        assert "\nflowshift worker gateway.yaml &\n" in PAGE.read_text()
        self._start_daemon("flowshift worker gateway.yaml")

    def _start_daemon(self, command):
        """Its log and its variable in the shell are named after its subcommand."""
        name = command.split()[1]
        log = self.folder / f"{name}.log"
        log.write_text("")
        self.start(command, log.name, name)

        def is_ready():
            return re.search(READY[name], log.read_text())

        wait_until(lambda: is_ready() or self._send(f"kill -0 ${name}") != 0)
        assert is_ready(), log.read_text()

    def start(self, command, log="/dev/null", name="last"):
        """The shell's variable `name` gets its process id."""
        self._send(f"{command} > {log} 2>&1 < /dev/null & {name}=$!")

    def attempt(self, command, at=None):
        """Its status, and what it printed. Daemons that it starts do not hold it up."""
        place = f"ip netns exec {at} " if at else ""
        script = f"timeout {TIMEOUT_S} {place}bash -c {quote(command)}"
        status = self._send(f"(export worker controller last; {script}) > output 2>&1 < /dev/null")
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
