"""What the tests need of a BESS tree."""

import os
from pathlib import Path

import pytest

from tests.support.command import ROOT

TREE = Path(os.environ.get("BESS_ROOT", ""))
PLUGIN = ROOT / "build/release/python/flowshift/bess/flowshift.so"
needed = pytest.mark.skipif(not os.environ.get("BESS_ROOT"), reason="set BESS_ROOT to a built BESS")
