"""The packets that every contender gets, as a file of feed.cc's cues."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

#: Frame lengths in units of 8 bytes. The mix is the usual 7:4:1 of small, medium and full.
SIZES = {"64": [8], "mixed": [8] * 7 + [74] * 4 + [189]}
#: Zipf's exponent.
SKEWS = {"uniform": 0.0, "zipf": 1.1}
MOST_FLOWS = 1 << 24


@dataclass(frozen=True)
class Traffic:
    skew: str
    sizes: str


def write_script(path: Path, flows: int, kinds: list[Traffic], packets: int) -> dict[Traffic, int]:
    """Each flow once, and then `packets` of each kind. Returns where each kind begins."""
    random = np.random.default_rng(0)
    # Otherwise the heavy flows would lie side by side in every table.
    by_rank = random.permutation(flows)
    with path.open("wb") as file:
        (np.arange(flows) | SIZES["64"][0] << 24).astype(np.uint32).tofile(file)
        for kind in kinds:
            weights = np.arange(1, flows + 1) ** -SKEWS[kind.skew]
            drawn = np.repeat(by_rank, random.multinomial(packets, weights / weights.sum()))
            random.shuffle(drawn)
            sizes = random.choice(SIZES[kind.sizes], packets)
            (drawn | sizes << 24).astype(np.uint32).tofile(file)
    return {kind: flows + index * packets for index, kind in enumerate(kinds)}
