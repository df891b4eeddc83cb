"""What the local searches share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# Swaps are quadratic, so each step tries only this many shards on either side.
SWAP_CANDIDATES = 128


def largest(gains: Floats) -> tuple[float, int, int]:
    """The largest entry of a matrix, with its row and column."""
    row, column = divmod(int(gains.argmax()), gains.shape[1])
    return float(gains[row, column]), row, column


def thinned(shards: Indices) -> Indices:
    """An even sample, small enough to try every swap."""
    return shards[:: -(-len(shards) // SWAP_CANDIDATES)]
