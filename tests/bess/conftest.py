import pytest

from flowshift.controller.bess.daemon import Bessd


@pytest.fixture
def bessd(flowshift):
    with Bessd(flowshift.temp_dir) as daemon:
        yield daemon


@pytest.fixture
def address(flowshift):
    """Where the test's Flowshift module listens."""
    return f"unix:{flowshift.temp_dir}/grpc"
