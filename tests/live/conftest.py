import gc
import os
import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from tests.live.hosts import Hosts
from tests.live.network import Network
from tests.live.traffic import End, Traffic
from tests.support.command import TIMEOUT_S, wait_until


def grpc_has_stopped():
    """Its threads make the connections, and they stay in the namespace where they began."""
    with suppress(OSError):  # A thread has just ended.
        threads = Path("/proc/self/task").glob("*/comm")
        if all(thread.read_text() != "event_engine\n" for thread in threads):
            return True
    gc.collect()
    return False


@pytest.fixture
def network(monkeypatch, request):
    """The test, and every command that it starts, runs in the middle namespace.

    Its parameter, if any, is the number of queues of each device.
    """
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    assert shutil.which("ip"), "run `make test-programs`"
    with ExitStack() as cleanup:
        try:
            network = Network(cleanup, queues=getattr(request, "param", 1))
        except PermissionError:
            pytest.skip("needs root, to make network namespaces")
        wait_until(grpc_has_stopped, "an earlier test left gRPC running", TIMEOUT_S / 10)
        with network.middle.entered():
            yield network


@pytest.fixture
def traffic(network):
    try:
        traffic = Traffic(End(network.client), End(network.server))
    except PermissionError:
        pytest.skip("needs root outside any user namespace, to size its capture buffers")
    with closing(traffic):
        yield traffic


@pytest.fixture
def hosts(network):
    with ExitStack() as cleanup:
        yield Hosts(network, cleanup)
