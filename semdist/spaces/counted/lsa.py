"""A stored SVD of words by documents."""

from functools import cached_property

import numpy as np
import pandas as pd

from semdist.corpus.documents import DocumentRows, with_fields
from semdist.counts.contexts import keep_chances
from semdist.spaces.counted.sketch import power
from semdist.spaces.counted.view import SvdSpace
from semdist.store.matrix import Matrix
from semdist.vectors.search import Search


class LsaSpace(SvdSpace, DocumentRows):
    """Latent semantic analysis (Deerwester et al. 1990): documents have vectors too.

    A document's vector is Uᵀ times its weighted counts, whatever the words' `exponent`.
    """

    @cached_property
    def documents(self) -> pd.DataFrame:
        """The `id`, `title` and fields of each row of `document_vectors`."""
        return self.training_documents.describe()

    @cached_property
    def document_vectors(self) -> Matrix:
        """Float32 (documents, dimensions): a lazy view that slices like an array."""
        return Matrix.of(self.artifact, "document_vectors")

    @cached_property
    def _document_search(self) -> Search:
        return Search(self.document_vectors)

    def fold_in(self, text: str) -> np.ndarray:
        """The vector of a text as a document. Unknown words are left out, with a warning.

        >>> build.space("lsa").fold_in("owls hunt voles at night")
        """
        rows = np.array(self.lexicon.rows(self.composer().checked(text, stacklevel=3).tokens))
        statistics = self.artifact.folder.read_array("word_statistics.npy")
        words, uses = np.unique(rows[(rows >= 0) & (statistics[rows] > 0)], return_counts=True)
        sample = self.info["sample"]
        counts = uses * (keep_chances(self.counts, sample)[words] if sample else 1.0)
        weights = self._weigher.cells(counts, statistics[words], counts.sum())
        values = np.array(self.info["singular_values"])
        principal = weights @ self.matrix.take(words) @ self.rotation.T
        scales = power(values, -self.artifact.settings["exponent"])
        return ((principal * scales) @ self.rotation).astype(np.float32)

    def similar_documents(self, text: str, k: int = 10) -> pd.DataFrame:
        """The `k` documents nearest to a text. Columns: id, title, similarity, and the fields.

        The index is each one's row of `document_vectors`.

        >>> build.space("lsa").similar_documents("owls hunt voles at night", k=3)
        """
        vector = self.fold_in(text)
        if not vector.any():
            raise self.lexicon.zero(text)
        rows, cosines = self._document_search.nearest(vector, k)
        found = self.training_documents.describe(rows).set_axis(rows)
        return with_fields(found[["id", "title"]].assign(similarity=cosines), found)
