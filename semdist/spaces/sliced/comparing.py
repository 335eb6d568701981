"""From words' uses to their vectors in each slice, and to how far those differ."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from semdist.corpus.shards import offsets_of
from semdist.pipeline.job import Task
from semdist.pipeline.ranges import cut, run_bounds
from semdist.spaces.ranking import RARE
from semdist.spaces.sliced.uses import Uses
from semdist.spaces.sliced.view import FEW_DOCUMENTS, FEWEST_DOCUMENTS, cells_file, changes_file
from semdist.store.matrix import Matrix, Part, write_part
from semdist.vectors import ridge
from semdist.vectors.rows import lengths, paired_cosines, unit

# A row of these tables is a vector, its weight, and a column for the kernels' own use.
_CONTEXTS, _MAPPED, _DRIFT = "contexts.npy", "mapped_contexts.npy", "drift.npy"
_ROUNDING, _SHORTEST = 1e-6, 0.25
# A document that uses a word n times counts as n to this power, so that no single one decides.
REPEATS = 2 / 3
# The mean of the prior on a word's change. A lower one ranks rare words lower.
TYPICAL_CHANGE = 0.03
BATCH_CELLS = 2**22
# A slice's drift is the median over its words, if it has this many.
DRIFT_WORDS = 100


def write_contexts(task: Task, vectors: np.ndarray, weights: np.ndarray) -> None:
    table = np.column_stack([vectors * weights[:, None], weights, np.zeros(len(weights))])
    task.scratch.write_array(_CONTEXTS, table.astype(np.float32))


def _means(sums: np.ndarray) -> np.ndarray:
    """Zero for a sum of no contexts."""
    return sums[:, :-2] / np.maximum(sums[:, -2:-1], 1e-30)


def _word_sums(uses: Uses, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words that have any contexts, and the sums of those."""
    from semdist.spaces.kernels.change import context_sums

    bounds = run_bounds(uses.words)
    sums = context_sums(uses.contexts, uses.weights, bounds, table)
    return uses.words[bounds[:-1]][sums[:, -2] > 0], sums[sums[:, -2] > 0]


def fit(task: Task, uses: Uses, vectors: Matrix, slices: int) -> None:
    """Fit the regression on the anchors' uses, and write the contexts as it maps them.

    Also write each slice's drift: the shift of contexts that all its words share, as when the
    style of the text changes. It is no word's own change.
    """
    table = task.scratch.read_array(_CONTEXTS)
    words, sums = _word_sums(uses, table)
    means, mapping = _means(sums), np.zeros((vectors.columns,) * 2)
    intercept, targets = np.zeros(vectors.columns), unit(vectors.take(words))
    if len(np.unique(means, axis=0)) > 1:
        inputs, outputs = (x - x.mean(axis=0) for x in (means, targets))
        mapping = ridge.folded(inputs, ridge.solve(inputs, outputs).factor, outputs)
        intercept = targets.mean(axis=0) - means.mean(axis=0) @ mapping
    mapped = table.copy()
    mapped[:, :-2] = table[:, :-2] @ mapping + table[:, -2:-1] * intercept
    task.scratch.write_array(_MAPPED, mapped)
    drift = np.zeros((slices, table.shape[1]), np.float32)
    for number in range(slices):
        own, sums = _word_sums(uses.take(uses.slices == number), table)
        if len(own) >= DRIFT_WORDS:
            shifts = (_means(sums) - means[np.searchsorted(words, own)]) @ mapping
            drift[number, :-2] = np.median(shifts, axis=0)
    task.scratch.write_array(_DRIFT, drift)


def compare(task: Task, uses: Uses, vectors: Matrix, ordered: bool, least: int, seed: int) -> Part:
    """Write a range of words' vectors in the slices, with their counts, and their changes."""
    table, drift = map(task.scratch.read_array, (_MAPPED, _DRIFT))
    words = run_bounds(uses.words)
    bounds = words[cut(np.diff(words), BATCH_CELLS / vectors.columns)]
    batches = [uses.take(slice(*span)) for span in pairwise(bounds)] or [uses]
    done = (_compare(batch, table, drift, vectors, ordered, least, seed) for batch in batches)
    rows, cells, changes = zip(*done, strict=True)
    name = f"{task.index:05}"
    task.out.write_table(cells_file(name), pa.concat_tables(cells))
    task.out.write_table(changes_file(name), pa.concat_tables(changes))
    return write_part(task.out, name, np.concatenate(rows), "slices")


def _compare(
    uses: Uses,
    table: np.ndarray,
    drift: np.ndarray,
    vectors: Matrix,
    ordered: bool,
    least: int,
    seed: int,
) -> tuple[np.ndarray, pa.Table, pa.Table]:
    """A cell is one word in one slice. Returns the frequent cells' vectors, and the two tables."""
    from semdist.kernels.random import stream
    from semdist.spaces.kernels.change import SIGMAS, compare_slices, context_sums

    # Each set of bounds counts in the one before: uses, a word's documents, cells, words.
    documents = run_bounds(uses.words, uses.documents)
    firsts = documents[:-1]
    cells = run_bounds(uses.words[firsts], uses.slices[firsts])
    cell_words, slices = (column[firsts[cells[:-1]]] for column in (uses.words, uses.slices))
    words = run_bounds(cell_words)
    owners, rows = np.repeat(np.arange(len(words) - 1), np.diff(words)), cell_words[words[:-1]]
    repeats = np.add.reduceat(uses.weights, firsts, dtype=float)
    counts = np.add.reduceat(repeats, cells[:-1]).round().astype(int)

    weights = uses.weights * np.repeat(repeats ** (REPEATS - 1), np.diff(documents))
    sums = context_sums(uses.contexts, weights.astype(np.float32), documents, table)
    sums -= sums[:, -2:-1] * drift[uses.slices[firsts]]
    frequent = _contrasts(counts, words, least, ordered)
    allowed = frequent & _contrasts(np.diff(cells), words, FEWEST_DOCUMENTS, ordered)
    keys = stream(seed) ^ (rows.astype(np.uint64) << np.uint64(32))
    sums, totals, spans, floors = compare_slices(sums, cells, words, allowed, keys)
    # The regression draws words of general use toward the origin, and their changes with them.
    sums[:, :-2] /= lengths(_means(totals)).clip(_SHORTEST)[owners, None]

    shared = vectors.take(rows)
    directions, kept = unit(shared), counts >= least
    moved = (directions[owners[kept]] + _means(sums[kept])) * lengths(shared)[owners[kept], None]

    def within(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        totals = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0, dtype=float)
        return totals[spans[:, 1]] - totals[spans[:, 0]]

    wholes, measured = np.column_stack([words[:-1], words[1:]]), ~np.isnan(floors[:, 0])
    inside, count = within(sums, spans), within(counts, spans).astype(int)
    sides = (directions + _means(side) for side in (inside, within(sums, wholes) - inside))
    distances = np.where(measured, 1 - paired_cosines(*sides), np.nan)
    noise, floor = distances * floors.T
    is_frequent = within(frequent[0] | frequent[1], wholes) > 0
    changes = {
        "word": rows,
        # The likeliest true change, if changes are exponential and the noise is normal.
        "change": distances - noise - ((floor - noise) / SIGMAS) ** 2 / TYPICAL_CHANGE,
        "distance": distances,
        "floor": np.maximum(floor, _ROUNDING),
        "start": np.where(measured, slices[spans[:, 0]], -1),
        "end": np.where(measured, slices[spans[:, 1] - 1], -1),
        "count": count,
        "other_count": within(counts, wholes).astype(int) - count,
        "problem": pa.array(
            np.select([measured, is_frequent], ["", FEW_DOCUMENTS], RARE), pa.string()
        ),
    }
    counted = {"word": cell_words, "slice": slices, "count": counts}
    return moved.astype(np.float32), pa.table(counted), pa.table(changes)


def _contrasts(sizes: np.ndarray, words: np.ndarray, least: int, ordered: bool) -> np.ndarray:
    """Bool (2, cells): whether a cell, and a cell with its word's later ones, may meet the rest.

    Both sides must have `least` of `sizes`. Of two ways to make the same split, one is allowed.
    """
    start, end = (np.repeat(bounds, np.diff(words)) for bounds in (words[:-1], words[1:]))
    totals, cell = offsets_of(sizes), np.arange(len(sizes))
    sides = np.array([sizes, totals[end] - totals[cell]])
    distinct = [(cell > start) | (end - start > 2), ordered & (cell > start + 1) & (cell < end - 1)]
    return (np.minimum(sides, totals[end] - totals[start] - sides) >= least) & distinct
