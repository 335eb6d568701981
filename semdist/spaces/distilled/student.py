"""Training word vectors so that their sums rank sentences as a teacher does (Wada et al., 2025).

In a batch, the softmax of each sentence's cosines with the others should follow the teacher's. A
word's vector is exp(its weight) times its direction times a matrix. The matrix and part of the
weight are shared by all words, so those that are in no sentence gain from the training too.
"""

from collections.abc import Iterator

import numpy as np

from semdist.store.matrix import Rows
from semdist.vectors.rows import dots, lengths, unit

BATCH = 512
TEMPERATURE = 0.08
RATES = {"directions": 0.1, "by_family": 0.1, "by_meaning": 0.3, "matrix": 0.1}
"""AdaGrad's learning rate for each of the student's parameters."""
# A batch is made of clusters of about this many like sentences, which are sought in pools.
_CLUSTER, _POOL = 64, 100_000
# Keeps a rare word's first step small, unless its gradient is large.
_FIRST_SQUARE = 0.1


class Student:
    """The parameters that are trained, for the words of the sentences.

    start: float32 (words, dimensions), their first directions. priors: their first weights.
    families: by word, the number of a group that shares a weight. There are `groups` in all.
    """

    def __init__(
        self, start: np.ndarray, priors: np.ndarray, families: np.ndarray, groups: int
    ) -> None:
        self._start, self._priors, self._families = start, priors, families
        self.directions = start.copy()
        self.by_family = np.zeros(groups, np.float32)
        self.by_meaning = np.zeros(start.shape[1], np.float32)
        self.matrix = np.eye(start.shape[1], dtype=np.float32)

    def train(self, bags: Rows, targets: np.ndarray, epochs: int, seed: int) -> list[float]:
        """Fit the parameters in place. Returns each epoch's mean divergence.

        bags: sparse (sentences, words), their counts. targets: the teacher's vectors.
        """
        # Any two sentences are each other's only choice.
        if len(targets) < 3:
            return []
        # Some teachers' cosines are all near 1.
        targets, random = unit(targets), np.random.default_rng(seed)
        targets = unit(targets - targets.mean(axis=0))
        sizes = len(self.directions), len(self.by_family), 1, 1
        squares = {
            n: np.full(s, _FIRST_SQUARE, np.float32) for n, s in zip(RATES, sizes, strict=True)
        }
        means = []
        for _ in range(epochs):
            total = 0.0
            for batch in _batches(targets, random):
                loss, gradients = self.gradients(bags[batch], targets[batch])
                total += loss
                for name, (rows, gradient) in gradients.items():
                    self._descend(name, rows, gradient, squares[name])
            means.append(total / len(targets))
        return means

    def gradients(
        self, bags: Rows, targets: np.ndarray
    ) -> tuple[float, dict[str, tuple[np.ndarray | None, np.ndarray]]]:
        """A batch's summed Kullback-Leibler divergence, and TEMPERATURE times its gradients.

        Each parameter's gradient comes after the rows that it is for, or None for all.
        """
        rows, columns = np.unique(bags.indices, return_inverse=True)
        start, directions, families = self._start[rows], self.directions[rows], self._families[rows]
        weights = np.exp(self._priors[rows] + self.by_family[families] + start @ self.by_meaning)
        arrays = bags.data * weights[columns], columns, bags.indptr
        weighted = type(bags)(arrays, shape=(len(targets), len(rows)))
        sums = weighted @ directions
        vectors = sums @ self.matrix
        sizes = lengths(vectors).astype(np.float32)[:, None]
        sizes[sizes == 0] = np.inf
        vectors /= sizes
        ours, theirs = _log_softmax(vectors), _log_softmax(targets)
        wanted = np.exp(theirs)

        of_cosines = np.exp(ours) - wanted
        of_vectors = (of_cosines + of_cosines.T) @ vectors
        of_vectors = (of_vectors - vectors * dots(of_vectors, vectors)[:, None]) / sizes
        of_directions = weighted.T @ (of_vectors @ self.matrix.T)
        of_weights = dots(of_directions, directions)
        groups, members = np.unique(families, return_inverse=True)
        return float(np.vdot(wanted, theirs - ours)), {
            "directions": (rows, of_directions),
            "by_family": (groups, np.bincount(members, of_weights).astype(np.float32)),
            "by_meaning": (None, of_weights @ start),
            "matrix": (None, sums.T @ of_vectors),
        }

    def _descend(
        self, name: str, rows: np.ndarray | None, gradient: np.ndarray, squares: np.ndarray
    ) -> None:
        """AdaGrad with one rate for a whole vector, so that no axis is special."""
        parameter = getattr(self, name)
        if rows is None:
            squares += np.vdot(gradient, gradient) / len(np.atleast_2d(gradient))
            parameter -= gradient * (RATES[name] / np.sqrt(squares))
        else:
            flat = gradient.reshape(len(rows), -1)
            squares[rows] += dots(flat, flat)
            parameter[rows] -= (gradient.T * (RATES[name] / np.sqrt(squares[rows]))).T


def _log_softmax(vectors: np.ndarray) -> np.ndarray:
    """By row, over the cosines of a vector of length 1 with each of the others."""
    logits = vectors @ vectors.T
    logits /= TEMPERATURE
    # This rules a sentence out as its own neighbour, and stays far from float32's slow underflow.
    np.fill_diagonal(logits, -50)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def _batches(targets: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """One epoch's batches. Random sentences are seldom alike, so they are clustered first."""
    for pool in _even(random.permutation(len(targets)), _POOL):
        centres = targets[pool[::_CLUSTER]].T
        nearest = [(targets[rows] @ centres).argmax(axis=1) for rows in _even(pool, 8 * BATCH)]
        batches = _even(pool[np.argsort(np.concatenate(nearest), kind="stable")], BATCH)
        yield from (batches[index] for index in random.permutation(len(batches)))


def _even(rows: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // most))
