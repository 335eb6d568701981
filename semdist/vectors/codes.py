"""Compact codes for unit vectors, by product quantisation with four bits a group of dimensions.

A vector is brought to length 1, centred and turned onto its principal axes, which are dealt into
groups of like variance (Ge et al., 2013). Its code names the nearest of 16 centroids in each group,
which lets faiss scan the codes in SIMD registers (André et al., 2015).
"""

from typing import Any, NamedTuple

import numpy as np

from semdist.store.folder import Folder
from semdist.vectors.rows import unit

BITS = 4
CENTROIDS = 2**BITS
# With its checksum, a vector then takes at most 60 bytes.
_MAX_GROUPS = 112
_SEED = 0


def groups_of(columns: int) -> tuple[int, int]:
    """How many groups a code has, two to a byte, and how many dimensions each has."""
    # A bit for each dimension is enough of many dimensions, and few need two.
    size = max(min(4, max(2, columns // 50)), -(-columns // _MAX_GROUPS))
    return 2 * -(-columns // (2 * size)), size


def checksums(rows: np.ndarray) -> np.ndarray:
    """For each float32 row, the sum of its bits as uint32. It guards a row that is read alone."""
    return rows.view(np.uint32).sum(axis=1, dtype=np.uint32)


class Quantizer(NamedTuple):
    """mean: (columns,). rotation: (columns, groups * size). centroids: (groups, 16, size)."""

    mean: np.ndarray
    rotation: np.ndarray
    centroids: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Quantizer":
        import faiss

        vectors = unit(sample)
        groups, size = groups_of(vectors.shape[1])
        mean = vectors.mean(axis=0, dtype=np.float64)
        rotation = _balanced_axes(vectors - mean, groups, size)
        quantizer = cls(mean.astype(np.float32), rotation.astype(np.float32), np.empty(0))
        turned = quantizer.turned(sample)
        trained = faiss.ProductQuantizer(groups * size, groups, BITS)
        trained.cp.seed, trained.cp.min_points_per_centroid = _SEED, 1
        trained.cp.max_points_per_centroid = len(sample)
        # A tiny table's rows are repeated until each centroid can have one.
        trained.train(np.resize(turned, (max(len(turned), CENTROIDS), groups * size)))
        centroids = faiss.vector_to_array(trained.centroids).reshape(groups, CENTROIDS, size)
        return quantizer._replace(centroids=centroids)

    @classmethod
    def read(cls, folder: Folder) -> "Quantizer":
        return cls(*(folder.read_array(f"{name}.npy") for name in cls._fields))

    def write(self, folder: Folder) -> None:
        for name, array in self._asdict().items():
            folder.write_array(f"{name}.npy", array)

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors in the centroids' coordinates, where their distances rank as their cosines do."""
        return (unit(vectors) - self.mean) @ self.rotation

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """Uint8 (vectors, groups / 2). Of a byte's two groups, the first has the low bits."""
        return self.empty_index().sa_encode(self.turned(vectors))

    def empty_index(self) -> Any:
        """A faiss IndexPQ with these centroids. No file is ever read by faiss itself."""
        import faiss

        groups, _, size = self.centroids.shape
        index = faiss.IndexPQ(groups * size, groups, BITS)
        faiss.copy_array_to_vector(self.centroids.ravel(), index.pq.centroids)
        index.is_trained = True
        return index


def _balanced_axes(centred: np.ndarray, groups: int, size: int) -> np.ndarray:
    """The principal axes as columns, in groups of `size` with like products of their variances.

    Columns that are left over are zero.
    """
    variances, axes = np.linalg.eigh(centred.T @ centred)
    logs = np.log(np.maximum(variances / max(variances[-1], 1e-30), 1e-12))
    rotation = np.zeros((len(axes), groups, size))
    totals = np.zeros(groups)
    # In each round, the largest of the next axes goes to the group with the least so far.
    for place, first in enumerate(range(0, len(axes), groups)):
        dealt = np.arange(len(axes))[::-1][first : first + groups]
        takers = np.argsort(totals, kind="stable")[: len(dealt)]
        rotation[:, takers, place] = axes[:, dealt]
        totals[takers] += logs[dealt]
    return rotation.reshape(len(axes), -1)
