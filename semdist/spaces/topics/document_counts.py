"""A block's counts of topics in its passages: a table for few topics, and lists for many."""

from typing import Any, NamedTuple

import numpy as np

# Up to this many topics, reading a whole row is quicker than following a list.
MOST_DENSE = 1024


class DenseCounts(NamedTuple):
    """table: uint16 (passages, padded topics)."""

    table: np.ndarray
    topics: int

    @classmethod
    def of(
        cls, passages: np.ndarray, topics: np.ndarray, cuts: np.ndarray, count: int
    ) -> "DenseCounts":
        from semdist.spaces.kernels.lda_dense import add_to_documents, layout

        table = np.zeros((len(cuts) - 1, layout(count)[0]), np.uint16)
        add_to_documents(table, passages, topics)
        return cls(table, count)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices of one shape: topics, and their counts in a passage, which may be zero."""
        counts = self.table[:, : self.topics]
        return np.broadcast_to(np.arange(self.topics, dtype=np.uint16), counts.shape), counts

    def sample(self, *tile: Any) -> Any:
        """Call the kernel, which updates these counts, with its other arguments."""
        from semdist.spaces.kernels.lda_dense import layout, sample_topics

        return sample_topics(self.table, layout(self.topics)[1], *tile)


class SparseCounts(NamedTuple):
    """Each passage's topics and their uses, with room for as many as it could have."""

    firsts: np.ndarray
    sizes: np.ndarray
    listed: np.ndarray
    uses: np.ndarray

    @classmethod
    def of(
        cls, passages: np.ndarray, topics: np.ndarray, cuts: np.ndarray, count: int
    ) -> "SparseCounts":
        from semdist.spaces.kernels.lda import group_by_document
        from semdist.spaces.kernels.lda_sparse import list_topics

        return cls(*list_topics(group_by_document(passages, topics, cuts), cuts, count))

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        return self.listed[None], self.uses[None]

    def sample(self, *tile: Any) -> Any:
        from semdist.spaces.kernels.lda_sparse import sample_topics

        return sample_topics(*self, *tile)


DocumentCounts = DenseCounts | SparseCounts


def count_passages(
    passages: np.ndarray, topics: np.ndarray, cuts: np.ndarray, count: int
) -> DocumentCounts:
    """From each token's passage and topic, the passages' bounds in the text, and `count` topics."""
    return (DenseCounts if count <= MOST_DENSE else SparseCounts).of(passages, topics, cuts, count)


def footprint(tokens: np.ndarray, documents: np.ndarray, topics: int) -> np.ndarray:
    """The bytes that a task holds: each token's passage and topic, and the documents' counts."""
    if topics <= MOST_DENSE:
        return 6 * tokens + 2 * (topics + 24) * documents
    return 10 * tokens + 64 * documents
