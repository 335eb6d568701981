"""Run as a program, this prints a digest of what each kernel trains."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest

from semdist.kernels.random import alias_table, stream
from semdist.kernels.simd import LANES, padded
from semdist.spaces.kernels import glove
from semdist.spaces.kernels.cbow import train_windows
from semdist.spaces.kernels.negatives import HAS_AVX512, Noise, new_batch, row_length
from semdist.spaces.kernels.skipgram import train_pairs
from semdist.spaces.kernels.windows import subsample

WORDS, EXAMPLES = 50, 1001
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    # NumPy warns of the names that its version lacks.
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_ICL AVX512_SPR",
}


def trained(dimensions):
    """Skip-gram's, CBOW's and GloVe's parameters."""
    random = np.random.default_rng(dimensions)
    ids = random.integers(WORDS, size=(EXAMPLES, 2), dtype=np.uint16)
    noise = Noise(*alias_table(random.random(WORDS)), 7, stream(0))

    def start(width):
        vectors = np.zeros((2, WORDS, width), np.float32)
        vectors[..., :dimensions] = random.random((2, WORDS, dimensions)) - 0.5
        return vectors

    vectors = start(row_length(dimensions))
    train_pairs(*vectors, ids, new_batch(dimensions), noise, 0.05, 0.01)
    yield vectors

    vectors, bounds = start(row_length(dimensions)), np.arange(0, EXAMPLES, 20)
    words, spans = subsample(ids[:, 0].astype(np.int32), bounds, np.ones(WORDS, "f4"), 5, stream(1))
    words.flags.writeable = spans.flags.writeable = False
    train_windows(*vectors, words, spans, new_batch(dimensions), noise, 0.05, 0.01)
    yield vectors

    rows = start(padded(dimensions) + LANES)
    rows[..., -LANES:][..., [glove.BIAS_SUM, glove.VECTOR_SUM, glove.SQUARE]] = 1
    levels = glove.levels_of(random.integers(1, 2**20, EXAMPLES), 2**16)
    cells = ids[:, 0].astype(np.uint64) << 40 | ids[:, 1].astype(np.uint64) << 16 | levels
    glove.train_cells(*rows, cells, glove.weights_of(10, 0.75), dimensions, 0.1, stream(2))
    yield rows


def digests():
    models = [model for dimensions in (3, 21, 64, 100) for model in trained(dimensions)]
    assert all(np.isfinite(model).all() for model in models)
    return [hashlib.sha256(model).hexdigest() for model in models]


@pytest.mark.skipif(not HAS_AVX512, reason="This CPU lacks AVX-512.")
def test_avx2_trains_the_same_bytes_as_avx512():
    printed = subprocess.check_output([sys.executable, __file__], env=os.environ | ONLY_AVX2)
    assert printed.decode().split() == digests()


if __name__ == "__main__":
    assert not HAS_AVX512
    print(*digests())
