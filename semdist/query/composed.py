"""Stored phrase and sentence vectors, and the function that made them."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.errors import SemdistError
from semdist.query.search import Search
from semdist.query.space import Space
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix


class Composed:
    """A `[composed]` table. `vectors` is a lazy view that slices like an array.

    >>> sentences = semdist.open("store").composed("sentences")
    >>> sentences.neighbors("owls hunt at night", k=3)
    >>> sentences.texts[0], sentences.vectors[0]
    """

    def __init__(self, name: str, artifact: Artifact, space: Space) -> None:
        self.name = name
        self.artifact = artifact
        self.space = space
        self.vectors = Matrix.of(artifact)
        self._search = Search(self.vectors)
        self.composer = space.composers.of_table(name, artifact)

    def __repr__(self) -> str:
        model = self.artifact.info["function"]["model"]
        return f"<Composed {self.name}: {model} on {self.space.name}, {len(self):,} texts>"

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def texts(self) -> list[str]:
        """The text of each row of `vectors`, as it was written. This loads them all."""
        parts = range(len(self.vectors.parts))
        return [text for part in parts for text in self._texts(part).to_pylist()]

    def compose(self, text: str, *, relation: str | None = None) -> np.ndarray:
        """The vector of a new text or bracketed tree."""
        return self.composer.vector(text, relation)

    def similarity(self, a: str, b: str, *, relation: str | None = None) -> float:
        return self.composer.similarity(a, b, relation)

    def neighbors(self, text: str, k: int = 10, *, relation: str | None = None) -> pd.DataFrame:
        """The `k` stored texts nearest to a text, indexed by row. Columns: text, similarity."""
        if not len(self):
            raise SemdistError(
                f"composed.{self.name} stores no texts: its table has no `units`, or none of "
                "them was frequent and known enough."
            )
        rows, cosines = self._search.nearest(self.compose(text, relation=relation), k)
        parts, places = self.vectors.locate(rows)
        found = np.empty(len(rows), object)
        for part in np.unique(parts):
            found[parts == part] = self._texts(part).take(places[parts == part]).to_pylist()
        return pd.DataFrame({"text": found.tolist(), "similarity": cosines}, index=rows)

    def _texts(self, part: int) -> pa.ChunkedArray:
        name = self.vectors.parts[part][0]
        return self.artifact.folder.read_table(f"texts/{name}.parquet", ["text"])["text"]
