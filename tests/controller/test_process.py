"""The launcher, with shell scripts in the worker's place."""

import socket
import tempfile
from pathlib import Path

import pytest

from flowshift.controller.config import Config
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.process import SocketFolder, WorkerProcess
from flowshift.controller.target import find_worker


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSHIFT_BIN", str(tmp_path))

    def launch(script):
        program = tmp_path / "flowshift-worker"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
        return WorkerProcess("replay", [])

    return launch


def test_closing_stdin_ends_the_worker(launch):
    with launch("echo ready; cat; echo 'warning: odd' >&2") as worker:
        folder = Path(worker.address.removeprefix("unix:")).parent
        assert folder.stat().st_mode & 0o777 == 0o700
        assert worker.finish() is None
        assert worker.warnings() == ["odd"]
    assert not folder.exists()


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("echo 'a.pcap: no good' >&2; exit 2", 2, "a.pcap: no good"),
        ("echo 'no memory' >&2; exit 1", 1, "flowshift-worker exited with status 1\nno memory"),
        ("kill -KILL $$", 1, "flowshift-worker was killed by signal 9 (Killed)"),
    ],
)
def test_a_worker_that_fails_to_start(launch, script, status, message):
    with pytest.raises(FlowshiftError) as caught:
        launch(script)
    assert (caught.value.exit_status, str(caught.value)) == (status, message)


def test_a_failure_at_exit_is_not_lost(launch):
    with launch("echo ready; cat; echo leak >&2; exit 23") as worker:
        assert str(worker.finish()).endswith("status 23\nleak")


def test_a_missing_program_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSHIFT_BIN", str(tmp_path))
    with pytest.raises(FlowshiftError, match="make build"):
        WorkerProcess("replay", [])


def test_the_socket_path_fits_under_a_deep_temp_dir(launch, tmp_path, monkeypatch):
    (deep := tmp_path / ("d" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with launch("echo ready; cat") as worker:
        assert len(worker.address) < 108


def test_a_run_is_known_by_its_devices_even_if_it_hangs(flowshift, monkeypatch):
    def address_for(device):
        ports = [{"name": "p", "type": "af_packet", "device": device}]
        config = Config.model_validate({"ports": ports, "chains": [{"name": "c", "functions": []}]})
        return find_worker(config, None, None).address

    monkeypatch.setattr(tempfile, "tempdir", str(flowshift.temp_dir))
    run = SocketFolder()
    with socket.socket(socket.AF_UNIX) as hung:
        hung.bind(run.address.removeprefix("unix:"))
        hung.listen()
        SocketFolder.label(run.address, ["veth0", "veth1"])
        assert address_for("veth1") == run.address
        assert address_for("veth2") == "127.0.0.1:7470"
