"""Real captures. Their licences keep them out of the repository, so their tests may skip."""

import csv
import os
from pathlib import Path

import pytest

from tests.support.command import ROOT

FOLDER = Path(os.environ.get("FLOWSHIFT_CAPTURES", ROOT.parent / "shared/captures")).absolute()

_INDEX = FOLDER / "SOURCES.tsv"
needed = pytest.mark.skipif(not _INDEX.exists(), reason="set FLOWSHIFT_CAPTURES to real captures")


def packet_counts():
    """Each capture's path, and how many packets it holds."""
    rows = _INDEX.read_text().splitlines() if _INDEX.exists() else []
    return {FOLDER / r["file"]: int(r["packets"]) for r in csv.DictReader(rows, delimiter="\t")}
