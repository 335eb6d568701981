"""Copying runs of an array to their places in another."""

import numpy as np

from semdist.kernels.compiling import kernel


@kernel()
def append_runs(
    source: np.ndarray, lengths: np.ndarray, target: np.ndarray, ends: np.ndarray
) -> None:
    """Copy each of the consecutive runs of `source` to `target` at its end, and advance that."""
    start = 0
    for run, length in enumerate(lengths):
        given, taken = source[start : start + length], target[ends[run] : ends[run] + length]
        for i in range(len(given)):
            taken[i] = given[i]
        start += length
        ends[run] += length
