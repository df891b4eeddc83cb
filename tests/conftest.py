import pytest

from tests.support.command import ROOT, Flowshift


@pytest.fixture
def flowshift(tmp_path):
    """The real command, run in an empty folder."""
    with Flowshift(tmp_path) as command:
        yield command


@pytest.fixture
def sanitized(tmp_path):
    """The same, with the native programs built under ASan and UBSan."""
    programs = ROOT / "build/address/python/flowshift/bin"
    if not (programs / "flowshift-worker").exists():
        pytest.skip("needs `make sanitized`")
    with Flowshift(tmp_path, FLOWSHIFT_BIN=str(programs)) as command:
        yield command
