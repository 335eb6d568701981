"""How far the skip-gram and CBOW kernels are from one core's peak, and what they compile to.

    python -m benchmarks.word2vec_kernels [--dimensions 100 300]
    NUMBA_CPU_NAME=znver4 NUMBA_CPU_FEATURES= python -m benchmarks.word2vec_kernels --assembly

The peak is the measured rate of independent multiply-adds in the CPU's widest registers. The
text is random, with Zipf's frequencies over 80,000 words. The digest of the trained vectors must be
alike on all CPUs that fuse multiply-adds. `--assembly` runs nothing, so it works for another CPU.
"""

import argparse
import hashlib
import re
import time
from collections import Counter

import numba
import numpy as np

from semdist.kernels.random import alias_table, stream
from semdist.kernels.simd import LANES, add, aligned_copy, fma, load_many, padded, store
from semdist.spaces.kernels.cbow import train_windows
from semdist.spaces.kernels.negatives import HAS_AVX512, LINE, Noise, descend, new_batch, row_length
from semdist.spaces.kernels.skipgram import train_pairs
from semdist.spaces.kernels.windows import subsample

WORDS, BLOCKS, EXAMPLES = 80_000, 16, 60_000
REGISTER = LINE if HAS_AVX512 else LANES


@numba.njit
def ten_chains(cells, steps):
    def at(i):
        return load_many(cells, i, REGISTER)

    x = at(0)
    a, b, c, d, e = at(1), at(2), at(3), at(4), at(5)
    f, g, h, i, j = at(6), at(7), at(8), at(9), at(10)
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


def peak_gflops():
    return 2 / nanoseconds(1e7 * REGISTER, ten_chains, np.zeros(32, np.float32), 1_000_000)[0]


def model(step, dimensions):
    """Vectors, a table of negatives and a draw of subsampled words, for every `step`-th word."""
    random = np.random.default_rng(0)
    shares = (1 / np.arange(3, WORDS + 3) / np.log(WORDS / 3))[::step]
    kept = np.minimum(shares, np.sqrt(1e-4 * shares) + 1e-4)
    shape = len(kept), row_length(dimensions)
    vectors = [aligned_copy((random.random(shape, np.float32) - 0.5) / 6) for _ in "io"]
    words = random.choice(len(kept), 2 * EXAMPLES, p=kept / kept.sum())
    noise = Noise(*alias_table(np.sqrt(shares * np.sqrt(shares))), 5, stream(0))
    return vectors, (new_batch(dimensions), noise, 0.01, 0.01), words


def skipgram(dimensions):
    """The trained vectors, an example's nanoseconds, and its multiply-adds for a dimension."""
    vectors, rest, words = model(BLOCKS, dimensions)
    pairs = words.astype(np.uint16).reshape(-1, 2)
    return vectors, nanoseconds(EXAMPLES, train_pairs, *vectors, pairs, *rest), 18


def cbow(dimensions):
    vectors, rest, words = model(1, dimensions)
    bounds, keep = np.arange(0, EXAMPLES + 1, 12), np.ones(WORDS, np.float32)
    words, spans = subsample(words.astype(np.int32), bounds, keep, 5, stream(0))
    words.flags.writeable = spans.flags.writeable = False
    times = nanoseconds(len(words), train_windows, *vectors, words, spans, *rest)
    # It also adds each input to the mean, and the step to each input.
    return vectors, times, 18 + 2 * np.mean(spans[:, 1] - spans[:, 0] - 1)


def measure(sizes):
    peak = peak_gflops()
    print(f"Peak: {peak:.0f} GFLOP/s\n{'':16}ns at peak   best  median  share of peak  digest")
    for dimensions in sizes:
        for case in skipgram, cbow:
            vectors, (best, median), operations = case(dimensions)
            floor = 2 * operations * padded(dimensions) / peak
            times = (
                f"{floor:13.0f}{best:7.0f}{median:8.0f}{floor / median:8.0%} to {floor / best:.0%}"
            )
            digest = hashlib.sha256(b"".join(vectors)).hexdigest()[:8]
            print(f"{case.__name__:9}{dimensions:4}{times}  {digest}")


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--assembly", action="store_true")
    args = parser.parse_args()
    show_loops() if args.assembly else measure(args.dimensions)
