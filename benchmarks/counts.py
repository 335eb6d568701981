"""Counting and reductions against their peers, on the same tokens and the same cores.

    python -m benchmarks.counts {prepare,count,svd,nmf} --folder FOLDER [--words N] [--rank N]

semdist's time is always a whole stage on warm workers, from stored input to stored output. A peer
that factorises gets the weighted matrix in memory. FOLDER keeps what is not timed: the corpus,
its text for GloVe, and ARPACK's singular values. `prepare` only fills it. Exits 1 on a miss.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import coo_array, csc_matrix
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

from benchmarks.harness import build
from benchmarks.peers import shards_of, write_sentences
from benchmarks.sixteen import PATHS
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.corpus.training import read_tokens
from semdist.store.matrix import Matrix, stack

WINDOW = 5
# scikit-learn's NMF would take a quarter of an hour on all 16M words.
NMF_WORDS, NMF_RANK = 2_000_000, 50
COUNTS = f"[counts.c]\nwindow = {WINDOW}\n"
SPACE = COUNTS + '[spaces.s]\ncounts = "c"\nweighting = "ppmi"\nsmoothing = 1.0\n'


class Bench:
    def __init__(self, folder, words, rank):
        self.folder, self.words, self.rank = folder, words, rank

    def build(self, executor, tables, words=None):
        limit = f"max_words = {words or self.words}\n" if words or self.words else ""
        text = f'store = "benchmark-store"\n[corpus]\npaths = {PATHS}\n{limit}{tables}'
        return build(self.folder / "counts.toml", text, executor)

    def time(self, executor, stage, kind, tables):
        """Build `stage` afresh, after a small build that loads the kernels on every worker."""
        shutil.rmtree(self.folder / "benchmark-store/artifacts" / kind, ignore_errors=True)
        self.build(executor, tables + ("iterations = 1" if kind != "counts" else ""), 100_000)
        built, seconds = self.build(executor, tables)
        return built, seconds[stage]

    def ppmi(self, executor):
        space = self.build(executor, SPACE + 'model = "explicit"')[0].space("s")
        return stack([block for _, block in space.matrix.blocks()])

    def exact_values(self, matrix):
        digest = hashlib.sha256()
        for array in matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data:
            digest.update(array)
        path = self.folder / f"arpack-{self.rank}-{digest.hexdigest()[:16]}.npy"
        if not path.exists():
            # `svds` squares this tolerance.
            values = svds(
                matrix, self.rank, tol=1e-3, return_singular_vectors=False, random_state=0
            )
            np.save(path, np.sort(values)[::-1])
        return np.load(path)

    def glove_files(self, built):
        """The text with a sentence on each line, and the vocabulary."""
        stem = built.artifact("vocabulary").digest
        text, vocabulary = self.folder / f"{stem}.txt", self.folder / f"{stem}.vocab"
        if not vocabulary.exists():
            write_sentences(built, text)
            table = built.artifact("vocabulary").folder.read_table("words.parquet")
            rows = zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)
            vocabulary.write_text("".join(f"{word} {n}\n" for word, n in rows), encoding="utf-8")
        return text, vocabulary


@contextmanager
def timed(seconds, name):
    with threadpool_limits(2):
        started = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - started


def scipy_counts(shards, size, path):
    """A COO matrix for each distance, summed, and then mirrored."""
    ids, sentences, _ = read_tokens(shards)
    owner = np.repeat(np.arange(len(sentences) - 1, dtype=np.int32), np.diff(sentences))
    ahead = 0
    for d in range(1, WINDOW + 1):
        kept = (owner[:-d] == owner[d:]) & (ids[:-d] >= 0) & (ids[d:] >= 0)
        pairs = ids[:-d][kept], ids[d:][kept]
        ahead += coo_array((np.ones(len(pairs[0]), np.int64), pairs), (size, size)).tocsr()
    matrix = ahead + ahead.T
    cells = matrix.tocoo()
    table = pa.table({"word": cells.row, "context": cells.col, "count": cells.data})
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    pq.write_table(table, path, compression="zstd", **encoding)
    return matrix


def prepare(bench):
    with connect(ClusterOptions(workers=1)) as executor:
        bench.glove_files(bench.build(executor, "")[0])
        matrix = bench.ppmi(executor)
    bench.exact_values(matrix)
    return True


def count(bench):
    seconds = {}
    with connect(ClusterOptions(workers=1)) as executor:
        built, seconds["semdist"] = bench.time(executor, "counts.c", "counts", COUNTS)
    ours, out = built.counts("c").matrix, bench.folder / "peer-counts"
    with timed(seconds, "SciPy COO"):
        theirs = scipy_counts(shards_of(built), ours.shape[0], out)
    assert not (ours != theirs).nnz
    cells = dict.fromkeys(seconds, ours.nnz)
    if shutil.which("cooccur"):
        text, vocabulary = bench.glove_files(built)
        options = f"-verbose 0 -symmetric 1 -window-size {WINDOW} -distance-weighting 0 -memory 4"
        command = ["cooccur", *options.split(), "-vocab-file", vocabulary.name]
        with text.open() as source, out.open("wb") as sink, timed(seconds, "GloVe cooccur"):
            subprocess.run(command, stdin=source, stdout=sink, cwd=bench.folder, check=True)
        # It closes up around rare words, and so finds slightly more pairs.
        cells["GloVe cooccur"] = out.stat().st_size // 16
    else:
        print("Stanford GloVe's `cooccur` is not on PATH, so it is left out.")
    out.unlink()
    ratios = report(seconds, "cells", {name: f"{n:,}" for name, n in cells.items()})
    return ratios["SciPy COO"] > 1 and ratios.get("GloVe cooccur", np.inf) >= 2.5


def svd(bench):
    from gensim.models import LsiModel
    from sklearn.utils.extmath import randomized_svd

    seconds, values = {}, {}
    with connect(ClusterOptions(workers=2)) as executor:
        matrix = bench.ppmi(executor)
        tables = SPACE + f'model = "svd"\ndimensions = {bench.rank}\n'
        built, seconds["semdist"] = bench.time(executor, "spaces.s", "svd", tables)
    values["semdist"] = built.space("s").info["singular_values"]
    with timed(seconds, "scikit-learn"):
        values["scikit-learn"] = randomized_svd(matrix, bench.rank, random_state=0)[1]
    # A whole CSC matrix in float32 is gensim's fast path.
    terms, names = csc_matrix(matrix), dict.fromkeys(range(matrix.shape[0]), "")
    with timed(seconds, "gensim LsiModel"):
        model = LsiModel(terms, bench.rank, names, dtype=np.float32, random_seed=0)
    values["gensim LsiModel"] = model.projection.s
    exact = bench.exact_values(matrix)
    errors = {name: np.abs(own / exact[: len(own)] - 1).max() for name, own in values.items()}
    print(f"{matrix.shape[0]:,} words, {matrix.nnz:,} non-zeros")
    ratios = report(seconds, "largest error", {name: f"{e:.2%}" for name, e in errors.items()})
    closest = errors["semdist"] == min(errors.values())
    return closest and ratios["scikit-learn"] >= 5 and ratios["gensim LsiModel"] > 1


def nmf(bench):
    from sklearn.decomposition import NMF

    bench = Bench(bench.folder, bench.words or NMF_WORDS, NMF_RANK)
    seconds, factors = {}, {}
    with connect(ClusterOptions(workers=2)) as executor:
        matrix = bench.ppmi(executor)
        tables = SPACE + f'model = "nmf"\ndimensions = {NMF_RANK}\n'
        built, seconds["semdist"] = bench.time(executor, "spaces.s", "nmf", tables)
    space = built.space("s")
    factors["semdist"] = space.vectors, Matrix.of(space.artifact, "projection")[:]
    model = NMF(NMF_RANK, random_state=0)
    with timed(seconds, "scikit-learn"):
        factors["scikit-learn"] = model.fit_transform(matrix), model.components_.T
    losses = {name: relative_error(matrix, *own) for name, own in factors.items()}
    steps = {"semdist": len(space.info["loss"]["steps"]), "scikit-learn": model.n_iter_}
    print(f"{matrix.shape[0]:,} words, {matrix.nnz:,} non-zeros")
    notes = {name: f"{loss:.6f} after {steps[name]} iterations" for name, loss in losses.items()}
    ratios = report(seconds, "|A - W H| / |A|", notes)
    return losses["semdist"] <= losses["scikit-learn"] and ratios["scikit-learn"] > 1


def relative_error(*matrices):
    a, w, h = (matrix.astype(np.float64) for matrix in matrices)
    return np.sqrt(1 + ((w.T @ w * (h.T @ h)).sum() - 2 * (a @ h * w).sum()) / (a.data @ a.data))


def report(seconds, heading, notes):
    ratios = {name: own / seconds["semdist"] for name, own in seconds.items()}
    print(f"{'':18}seconds  ratio  {heading}")
    for name, own in seconds.items():
        print(f"{name:18}{own:7.1f}{ratios[name]:7.1f}  {notes[name]}")
    return ratios


def main():
    cases = {case.__name__: case for case in (prepare, count, svd, nmf)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--words", type=int, help="Use a sample of this many words.")
    parser.add_argument("--rank", type=int, default=300, help="That of the SVD.")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    return int(not cases[args.case](Bench(args.folder.resolve(), args.words, args.rank)))


if __name__ == "__main__":
    sys.exit(main())
