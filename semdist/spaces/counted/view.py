"""A stored space that was made from weighted counts."""

from functools import cached_property
from typing import Any

import numpy as np

from semdist.counts.weighting import Formula, Weigher
from semdist.errors import SemdistError
from semdist.spaces.alignment import ROTATION
from semdist.spaces.space import Space
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix, Rows, dense

TOTALS, COLUMNS = "context_totals.npy", "columns.npy"
POSITIONS = "positions.npy"
"""In an explicit space that keeps a reference's order: the dimension of each of COLUMNS."""


class CountSpace(Space):
    """An `explicit`, `svd` or `nmf` space, which can project new rows of counts."""

    @cached_property
    def _weigher(self) -> Weigher:
        if TOTALS not in self.artifact.manifest["files"]:
            raise SemdistError(
                f"Space {self.name} is from an earlier semdist, which kept nothing to project "
                "with. Build again."
            )
        formula = Formula(**{key: self.artifact.settings[key] for key in Formula.model_fields})
        return Weigher(formula, *map(self.artifact.folder.read_array, (TOTALS, COLUMNS)))

    def project(self, counts: Any) -> Rows:
        """The float32 vectors of rows of counts, weighted and reduced as the words' rows were.

        counts: (rows, contexts) or (contexts,), dense or sparse, with a column for every context
        of the counts table. An explicit space gives several rows as a SciPy CSR array.

        >>> counts = build.counts("window5")
        >>> build.space("svd").project(counts.matrix[[10]] + counts.matrix[[11]])
        """
        from scipy.sparse import csr_array, issparse

        totals = self._weigher.totals
        counts = counts if issparse(counts) else np.asarray(counts)
        if counts.shape[-1:] != totals.shape or counts.ndim > 2 or counts.dtype.kind not in "biuf":
            raise SemdistError(
                f"Space {self.name} projects rows of {len(totals):,} counts, one for each context "
                f"of its counts table, not {counts.dtype} of shape {counts.shape}."
            )
        rows = csr_array(counts[None] if counts.ndim == 1 else counts).astype(np.float64)
        rows.sum_duplicates()
        if not (np.isfinite(rows.data) & (rows.data >= 0)).all():
            raise SemdistError("Counts to project must be finite, and not negative.")
        # A context that no word has lies outside the space.
        rows.data[totals[rows.indices] == 0] = 0
        rows.eliminate_zeros()
        vectors = self._reduce(self._weigher(rows))
        return dense(vectors)[0] if counts.ndim == 1 else vectors

    def _reduce(self, weighted: Rows) -> Rows:
        """The vectors of weighted rows. In an explicit space, they are those rows."""
        if POSITIONS not in self.artifact.manifest["files"]:
            return weighted
        return placed(weighted, self.artifact.folder.read_array(POSITIONS), self.matrix.columns)


class SvdSpace(CountSpace):
    """An `svd` space."""

    @cached_property
    def rotation(self) -> np.ndarray:
        """The orthogonal matrix that turned the principal axes onto the reference build's axes.

        It is the identity in a build that had no reference.
        """
        if ROTATION not in self.artifact.manifest["files"]:
            return np.eye(self.matrix.columns, dtype=np.float32)
        return self.artifact.folder.read_array(ROTATION)

    @property
    def principal_vectors(self) -> np.ndarray:
        """A copy of `vectors` on the principal axes, in the order of the singular values."""
        return self.vectors @ self.rotation.T

    def _reduce(self, weighted: Rows) -> Rows:
        vectors = _times_projection(self.artifact, weighted)
        vectors[np.diff(weighted.indptr) > 0] -= self.artifact.folder.read_array("offset.npy")
        return vectors


class NmfSpace(CountSpace):
    """An `nmf` space."""

    def _reduce(self, weighted: Rows) -> Rows:
        from scipy.optimize import nnls

        squares, axes = np.linalg.eigh(self.artifact.folder.read_array("gram.npy"))
        kept = squares > 1e-10 * squares[-1]
        roots, axes = np.sqrt(squares[kept]), axes[:, kept]
        # |H x − a|² differs from |(axes · roots)ᵀ x − target|² by a constant.
        targets = _times_projection(self.artifact, weighted) @ (axes / roots)
        vectors = np.empty((len(targets), len(squares)), np.float32)
        for vector, target in zip(vectors, targets, strict=True):
            vector[:] = nnls((axes * roots).T, target, maxiter=30 * len(squares))[0]
        return vectors


def placed(rows: Rows, positions: np.ndarray, width: int) -> Rows:
    """CSR rows with each column moved to its position."""
    moved = rows.data, positions[rows.indices], rows.indptr
    return type(rows)(moved, shape=(rows.shape[0], width)).sorted_indices()


def _times_projection(artifact: Artifact, weighted: Rows) -> np.ndarray:
    """Weighted rows times a reduction's matrix "projection", which has a row for each column."""
    projection, columns = Matrix.of(artifact, "projection"), weighted.tocsc()
    product = np.zeros((weighted.shape[0], projection.columns), np.float32)
    for start, block in projection.blocks():
        product += columns[:, start : start + len(block)].tocsr() @ block
    return product
