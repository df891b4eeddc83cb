import os
from pathlib import Path

import pytest

from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.files import check_outputs, write_atomically

NOBODY = 65534


@pytest.fixture(autouse=True)
def folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.pcap").write_text("precious")
    Path("soft").symlink_to("in.pcap")
    Path("hard").hardlink_to("in.pcap")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("in.pcap", "would overwrite the input in.pcap"),
        ("soft", "would overwrite the input in.pcap"),
        ("hard", "would overwrite the input in.pcap"),
        ("out.pcap", "would overwrite the output of --out"),
        ("nowhere/report.json", "does not exist"),
        (".", "is a directory"),
        ("x" * 300, "too long"),
    ],
)
def test_refused_outputs(output, cause):
    with pytest.raises(InputError, match=f"^--json .*{cause}"):
        check_outputs({"--out": Path("out.pcap"), "--json": Path(output)}, [Path("in.pcap")])


@pytest.fixture
def ordinary_user():
    """Root may write anywhere, but access(2) asks about the real user."""
    real = os.getuid()
    os.setreuid(real or NOBODY, -1)
    yield
    os.setreuid(real, -1)


@pytest.mark.usefixtures("ordinary_user")
def test_a_read_only_folder_is_refused():
    Path("locked").mkdir(mode=0o500)
    with pytest.raises(InputError, match="no permission"):
        check_outputs({"--json": Path("locked/report.json")}, [])


def test_writing_keeps_links_and_permissions():
    Path("in.pcap").chmod(0o600)
    write_atomically(Path("soft"), "new")
    assert Path("in.pcap").read_text() == "new"
    assert Path("in.pcap").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(Path("pipe"), "report")
        assert reader.read() == "report"


def test_a_failed_write_leaves_the_old_file_and_no_litter(monkeypatch):
    def fail(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(FlowshiftError, match="No space left"):
        write_atomically(Path("in.pcap"), "new")
    assert Path("in.pcap").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["hard", "in.pcap", "soft"]
