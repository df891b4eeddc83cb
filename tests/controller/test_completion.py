import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import TIMEOUT_S

LINES = [("flowshift sch", "schema"), ("flowshift schema --mark", "--markdown")]


@pytest.fixture
def shell(tmp_path):
    """Runs a script in bash, under the name of the shell that `flowshift` is to find."""

    def run(name, script):
        (tmp_path / name).symlink_to(shutil.which("bash"))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # Without a command after it, bash would give its process to the script's last.
        return subprocess.check_output(
            [tmp_path / name, "-ec", f"{script}\ntrue"],
            cwd=tmp_path,
            env={**os.environ, "HOME": str(tmp_path), "PATH": path},
            text=True,
            timeout=TIMEOUT_S,
        )

    return run


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_each_shell_is_shown_its_script(shell, name):
    assert f"_FLOWSHIFT_COMPLETE=complete_{name}" in shell(name, "flowshift --show-completion")


def test_bash_completes_once_installed(shell):
    script = ["flowshift --install-completion > /dev/null", "source ~/.bashrc"]
    for line, _ in LINES:
        script += [
            f"COMP_WORDS=({line}) COMP_CWORD={line.count(' ')}",
            '_flowshift_completion flowshift; echo "${COMPREPLY[@]}"',
        ]
    assert shell("bash", "\n".join(script)).splitlines() == [word for _, word in LINES]


@pytest.mark.parametrize(("line", "word"), LINES)
@pytest.mark.parametrize("name", ["zsh", "fish"])
def test_other_shells_get_an_answer(shell, name, line, word):
    question = f"_TYPER_COMPLETE_FISH_ACTION=get-args _TYPER_COMPLETE_ARGS='{line}'"
    assert word in shell(name, f"{question} _FLOWSHIFT_COMPLETE=complete_{name} flowshift")
