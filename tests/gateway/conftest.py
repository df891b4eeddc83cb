import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.gateway.lab import Lab


@pytest.fixture
def lab():
    if os.geteuid() != 0:
        pytest.skip("needs root, to make network namespaces")
    # Unlike pytest's own folders, this one can be opened to the user that a worker becomes.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        with closing(Lab(Path(name))) as made:
            yield made
