"""A stored space's vectors, as the embeddings that a network starts from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semdist.language.sentences import Words
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix, dense
from semdist.vectors.lookup import corpus_rows

# The columns of a wider space are first added into this many, at random and with random signs.
_WIDEST = 1024
_BLOCK_ROWS = 500


def start_from(
    space: Artifact, words: Words, embeddings: np.ndarray, rng: np.random.Generator
) -> int:
    """Overwrite `embeddings` with the principal components of the words' unit vectors.

    They get the spread that `embeddings` had. Other words keep their rows, and if the space is
    narrower, so do the last columns. Returns how many words the space has.
    """
    from scipy.sparse import csr_array

    rows = corpus_rows(space, words.table["word"].chunk(0)[: words.unknown])
    known, matrix = np.flatnonzero(rows >= 0), Matrix.of(space)
    if not len(known):
        return 0
    columns, width = np.arange(matrix.columns), min(matrix.columns, _WIDEST)
    signs = rng.choice(np.array([-1, 1], np.float32), matrix.columns)
    sketch = csr_array((signs, (columns, rng.permutation(columns) % width)))

    sums, products = np.zeros(width), np.zeros((width, width))
    for block in _unit_blocks(matrix, rows[known], sketch):
        sums += block.sum(axis=0)
        products += block.T @ block
    mean = sums / len(known)
    variances, axes = np.linalg.eigh(products / len(known) - np.outer(mean, mean))
    used = np.flatnonzero(variances > 1e-9)[::-1][: embeddings.shape[1]]
    if len(used):
        axes = axes[:, used] * embeddings.std() / np.sqrt(variances[used].mean())
        for index, block in enumerate(_unit_blocks(matrix, rows[known], sketch)):
            ids = known[index * _BLOCK_ROWS :][: len(block)]
            embeddings[ids, : len(used)] = (block - mean) @ axes
    return len(known)


def _unit_blocks(matrix: Matrix, rows: np.ndarray, sketch: Any) -> Iterator[np.ndarray]:
    for first in range(0, len(rows), _BLOCK_ROWS):
        block = dense(matrix.take(rows[first : first + _BLOCK_ROWS]) @ sketch).astype(np.float64)
        lengths = np.linalg.norm(block, axis=1, keepdims=True)
        yield block / np.where(lengths > 0, lengths, 1)
