import pytest

from tests.support import bess
from tests.support.command import ROOT, Flowshift


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_hosts") and "host" in metafunc.fixturenames:
        metafunc.parametrize("host", ["standalone", pytest.param("bess", marks=bess.needed)])


@pytest.fixture
def host():
    """The configuration's own, except in a test marked `both_hosts`."""


@pytest.fixture
def flowshift(tmp_path, host):
    """The real command, run in an empty folder."""
    with Flowshift(tmp_path, host) as command:
        yield command


@pytest.fixture
def sanitized(tmp_path):
    """The same, with the native programs built under ASan and UBSan."""
    programs = ROOT / "build/address/python/flowshift/bin"
    if not (programs / "flowshift-worker").exists():
        pytest.skip("needs the build of `make soak`")
    with Flowshift(tmp_path, FLOWSHIFT_BIN=str(programs)) as command:
        yield command
