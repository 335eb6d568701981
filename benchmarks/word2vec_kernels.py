"""How far the skip-gram and CBOW kernels are from one core's peak, and what they compile to.

    python -m benchmarks.word2vec_kernels
    NUMBA_CPU_NAME=znver4 NUMBA_CPU_FEATURES= python -m benchmarks.word2vec_kernels --assembly

The peak is the measured rate of independent 8-lane multiply-adds. The text is random, with Zipf's
frequencies over 80,000 words. `--assembly` runs nothing, so it works for another CPU.
"""

import re
import sys
import time
from collections import Counter

import numba
import numpy as np

from semdist.kernels.random import alias_table, stream
from semdist.kernels.simd import LANES, add, aligned_copy, fma, load, padded, store
from semdist.spaces.kernels.cbow import train_windows
from semdist.spaces.kernels.negatives import Noise, descend, new_batch
from semdist.spaces.kernels.skipgram import train_pairs
from semdist.spaces.kernels.windows import subsample

WORDS, BLOCKS, EXAMPLES = 80_000, 16, 60_000


@numba.njit
def ten_chains(cells, steps):
    x = load(cells, 0)
    a, b, c, d, e = load(cells, 1), load(cells, 2), load(cells, 3), load(cells, 4), load(cells, 5)
    f, g, h, i, j = load(cells, 6), load(cells, 7), load(cells, 8), load(cells, 9), load(cells, 10)
    for _ in range(steps):
        a, b, c, d, e = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d), fma(x, x, e)
        f, g, h, i, j = fma(x, x, f), fma(x, x, g), fma(x, x, h), fma(x, x, i), fma(x, x, j)
    store(cells, 0, add(fma(fma(a, b, c), fma(d, e, f), g), fma(h, i, j)))


def nanoseconds(count, function, *args):
    """The least and the median time of 15 calls, for each of `count` items."""
    times = []
    for _ in range(16):
        started = time.thread_time()
        function(*args)
        times.append((time.thread_time() - started) / count * 1e9)
    return min(times[1:]), np.median(times[1:])


def model(step, width):
    """Vectors, a table of negatives and a draw of subsampled words, for every `step`-th word."""
    random = np.random.default_rng(0)
    shares = (1 / np.arange(3, WORDS + 3) / np.log(WORDS / 3))[::step]
    kept = np.minimum(shares, np.sqrt(1e-4 * shares) + 1e-4)
    vectors = [aligned_copy(random.normal(0, 0.05, (len(kept), width)).astype("f4")) for _ in "io"]
    words = random.choice(len(kept), 2 * EXAMPLES, p=kept / kept.sum())
    return vectors, (new_batch(width), Noise(*alias_table(shares**0.75), 5, stream(0))), words


def measure():
    peak = nanoseconds(1e7, ten_chains, np.zeros(32, np.float32), 1_000_000)[0]
    print(f"Peak: {2 * LANES / peak:.0f} GFLOP/s\n{'':16}ns at peak   best  median  share of peak")
    for dimensions in 100, 300:
        width = padded(dimensions)
        vectors, rest, words = model(BLOCKS, width)
        pairs = words.astype(np.uint16).reshape(-1, 2)
        skipgram = nanoseconds(EXAMPLES, train_pairs, *vectors, pairs, *rest, 0.01, 0.01)
        vectors, rest, words = model(1, width)
        bounds, keep = np.arange(0, len(words) + 1, 12), np.ones(WORDS, np.float32)
        words, spans = subsample(words.astype(np.int32), bounds, keep, 5, stream(0))
        words.flags.writeable = spans.flags.writeable = False
        cbow = nanoseconds(len(words), train_windows, *vectors, words, spans, *rest, 0.01, 0.01)
        # CBOW also adds each input to the mean, and the step to each input.
        inputs = np.mean(spans[:, 1] - spans[:, 0] - 1)
        for name, times, operations in ("skipgram", skipgram, 18), ("cbow", cbow, 18 + 2 * inputs):
            floor = peak * operations * width / LANES
            shares = " to ".join(f"{floor / time:.0%}" for time in reversed(times))
            print(f"{name:9}{dimensions:4}{floor:13.0f}{times[0]:7.0f}{times[1]:8.0f}  {shares}")


def loops_of(assembly):
    """A line for each innermost loop that multiplies and adds."""
    for label, body in re.findall(r"(?ms)^(\.LBB\w+):(.*?)(?=^\.LBB|\Z)", assembly):
        if re.search(rf"j\w+\s+{re.escape(label)}\n", body) and "vfmadd" in body:
            registers = Counter(re.findall(r"vfmadd\w+\s.*%([xyz]mm)", body))
            spills = len(re.findall(r"%[xyz]mm.*\(%rsp\)|\(%rsp\).*%[xyz]mm", body))
            instructions = len(re.findall(r"(?m)^\t[a-z]", body))
            yield f"{instructions} instructions, multiply-adds {dict(registers)}, {spills} spills"


def show_loops():
    kernel = numba.njit(error_model="numpy", _nrt=False)(descend.py_func)
    vectors = np.zeros((1, LANES), np.float32)
    noise = Noise(np.ones(1, np.float32), np.zeros(1, np.int32), 5, stream(0))
    arguments = vectors, vectors, vectors, new_batch(LANES), 1, 1, noise, 0.1
    kernel.compile(tuple(map(numba.typeof, arguments)))
    (assembly,) = kernel.inspect_asm().values()
    print(*loops_of(assembly), sep="\n")


if __name__ == "__main__":
    show_loops() if "--assembly" in sys.argv else measure()
