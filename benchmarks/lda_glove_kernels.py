"""How far the LDA and GloVe kernels are from one core's peak, and what they compile to.

    python -m benchmarks.lda_glove_kernels [lda | glove]
    NUMBA_CPU_NAME=znver4 NUMBA_CPU_FEATURES= python -m benchmarks.lda_glove_kernels --assembly

Each kernel is timed inside its real stage: LDA's on 8M words, and GloVe's on 16M. The peak is the
measured rate of independent multiply-adds in the CPU's widest registers. `--assembly` runs nothing,
so it works for another CPU.
"""

import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np

from benchmarks import glove, lda
from benchmarks.harness import build
from benchmarks.word2vec_kernels import loops_of, peak_gflops
from semdist.kernels.simd import LANES
from semdist.pipeline.serial import SerialExecutor
from semdist.spaces.kernels import glove as glove_kernels
from semdist.spaces.kernels import lda_dense, lda_sparse


def dense(by_document, depth, totals, by_word, starts, documents, *rest):
    """A call's tokens, and the arithmetic of their weights: an add and a multiply-add for each."""
    width, tokens = by_document.shape[1], len(documents)
    repeats = np.count_nonzero(documents[1:] == documents[:-1]) if depth > 1 else 0
    return tokens, 3 * (width * (tokens - repeats) + 2 * LANES * depth * repeats)


def sparse(firsts, sizes, listed, uses, totals, by_word, starts, documents, *rest):
    """An add for each listed topic, and a multiplication unless the document repeats the word."""
    fresh = documents[np.append(True, documents[1:] != documents[:-1])]
    return len(documents), sizes[documents].sum() + sizes[fresh].sum()


def fitting(words, contexts, cells, *rest):
    """A call's cells, and the three multiply-adds of each component."""
    return len(cells), 6 * (words.shape[1] - LANES) * len(cells)


def measure(folder, model=""):
    peak = peak_gflops()
    print(f"Peak: {peak:.0f} GFLOP/s\n{'':18}ns at peak   best  median  share of peak")
    cases = {
        "lda 100": (lda_dense, "sample_topics", dense, lda.recipe(100, 4)),
        "lda 1000": (lda_dense, "sample_topics", dense, lda.recipe(1000, 3)),
        "lda 2000": (lda_sparse, "sample_topics", sparse, lda.recipe(2000, 6)),
        "glove 100": (glove_kernels, "train_cells", fitting, glove.recipe(2)),
    }
    for label, (module, name, size, recipe) in cases.items():
        if not label.startswith(model):
            continue
        calls = []

        def timed(*args, kernel=getattr(module, name), size=size, calls=calls):  # noqa: B008
            started = time.thread_time()
            result = kernel(*args)
            calls.append((time.thread_time() - started, *size(*args)))
            return result

        with patch.object(module, name, timed):
            build(folder / "r.toml", recipe, SerialExecutor())
        seconds, items, operations = np.transpose(calls[1:])
        floor, times = operations.sum() / items.sum() / peak, seconds / items * 1e9
        best, median = times.min(), np.median(times)
        shares = f"{floor / median:.0%} to {floor / best:.0%}"
        print(f"{label:18}{floor:10.1f}{best:7.0f}{median:8.0f}  {shares}", flush=True)


def show_loops():
    """Each kernel's innermost loops that multiply and add, and its slow instructions."""
    by_word = "Tuple((i8[::1], u2[::1], i4[::1]))"
    tile = f"i8[::1], {by_word}, i8[::1], u4[::1], u2[::1], f8[::1], f8, f8, u8"
    signatures = {
        lda_dense.sample_topics: f"(u2[:, ::1], i8, {tile})",
        lda_sparse.sample_topics: f"(i8[::1], i8[::1], u2[::1], u2[::1], {tile})",
        glove_kernels.train_cells: "(f4[:, ::1], f4[:, ::1], u8[::1], f4[::1], i8, f8, u8)",
    }
    for cached, signature in signatures.items():
        kernel = numba.njit(signature, error_model="numpy")(cached.py_func)
        (assembly,) = kernel.inspect_asm().values()
        slow = re.findall(r"vmaskmov|vp?gather|vp?scatter|\(%\w+[^)]*\) \{%k", assembly)
        print(f"{cached.__module__}: {len(slow)} masked stores, gathers or scatters")
        for loop, count in Counter(loops_of(assembly)).items():
            print(f"  {count} x {loop}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        show_loops() if "--assembly" in sys.argv else measure(Path(name), *sys.argv[1:])
