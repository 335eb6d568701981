"""Starting LDA from the reference build's topics, so that they keep their numbers."""

from dataclasses import dataclass

import numpy as np

from semdist.spaces import word_blocks
from semdist.spaces.alignment import reference_rows
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix
from semdist.vectors.rows import spread


@dataclass(frozen=True)
class EarlierTopics:
    """The reference's model. updates: whether a document that it had starts from its mixture."""

    reference: Artifact
    updates: bool

    def draw(
        self,
        vocabulary: Folder,
        ids: np.ndarray,
        firsts: np.ndarray,
        stops: np.ndarray,
        documents: np.ndarray,
        earlier: np.ndarray,
        key: np.uint64,
    ) -> np.ndarray:
        """A topic for each token of a block, uint16.

        ids: the vocabulary's id of each word, whose tokens lie from `firsts` up to `stops`.
        documents: each token's. earlier: each document's row of the reference's mixtures, or -1.
        """
        from semdist.spaces.kernels.topic_start import draw_topics

        info, vectors = self.reference.info, Matrix.of(self.reference)
        totals = np.array(info["topic_tokens"])
        beta = (self.reference.settings | info)["beta"]
        mass, known = totals + len(vectors) * beta, earlier >= 0
        # The first mixture is the whole text's, for any document that has none of its own.
        mixtures = [(mass / mass.sum()).astype(np.float32)[None]]
        if known.any():
            mixtures.append(Matrix.of(self.reference, "mixtures").take(earlier[known]))
        mixture_of = (np.cumsum(known) * known).astype(np.int32)[documents]
        table, floor = np.concatenate(mixtures), (beta / mass).astype(np.float32)

        rows, topics = (
            reference_rows(self.reference, vocabulary)[ids],
            np.empty(len(documents), np.uint16),
        )
        used = np.flatnonzero(stops > firsts)
        used, step = used[np.argsort(rows[used])], word_blocks.part_rows(len(totals))
        for words in np.split(used, range(step, len(used), step)):
            shared = np.flatnonzero(rows[words] >= 0)
            weights = spread(vectors.take(rows[words][shared]), shared, len(words))
            draw_topics(topics, mixture_of, table, firsts[words], stops[words], weights, floor, key)
        return topics
