"""The documents that a `[composed]` table's stored sentences come from."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from semdist.corpus.documents import TrainingDocuments, with_source
from semdist.corpus.where import Where
from semdist.errors import SemdistError
from semdist.query.documents import selected_shards
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix


def has_sources(artifact: Artifact) -> bool:
    """Phrases and listed texts have no one document, and builds before 0.4.0 did not keep it."""
    return any(name.startswith("sources/") for name in artifact.manifest["files"])


@lru_cache(256)
def _runs(folder: Folder, part: str) -> tuple[np.ndarray, np.ndarray]:
    """A part's documents, and how many rows each has. Reading them takes as long as a search."""
    places = np.array(folder.read_table(f"sources/{part}.parquet").columns)
    firsts = np.flatnonzero(np.diff(places, prepend=-1).any(axis=0))
    return places[:, firsts], np.diff(firsts, append=places.shape[1])


@dataclass(frozen=True)
class Sources:
    """For each part of `vectors`, the artifact lists each row's shard and document."""

    artifact: Artifact
    vectors: Matrix
    documents: TrainingDocuments

    def _read(self, part: int) -> np.ndarray:
        """Int32 (2, rows): a shard's index, and a position among its training documents."""
        runs, lengths = _runs(self.artifact.folder, self.vectors.parts[part][0])
        return runs.repeat(lengths, axis=1)

    def rows(self, where: Where) -> np.ndarray:
        """The rows whose documents are selected, in order. Holds a byte for each document."""
        masks = {shard.index: mask for shard, mask in selected_shards(self.documents, where)}
        chosen = np.zeros(len(self.vectors), bool)
        for part in range(len(self.vectors.parts)):
            shards, positions = self._read(part)
            own = chosen[self.vectors.starts[part] :][: len(shards)]
            for index in masks.keys() & set(np.unique(shards).tolist()):
                own[shards == index] = masks[index][positions[shards == index]]
        if not chosen.any():
            raise SemdistError(
                f"where: no sentence of the documents with {dict(where)!r} is stored. They have no "
                "known word, or the table's max_units left them out."
            )
        return np.flatnonzero(chosen)

    def added_to(self, hits: pd.DataFrame, rows: pd.Series | pd.Index) -> pd.DataFrame:
        """`hits` with the document, title and fields of these rows, which may be missing."""
        found = np.flatnonzero(rows.notna())
        parts, offsets = self.vectors.locate(rows.dropna().to_numpy(np.int64))
        places = np.empty((2, len(found)), np.int64)
        for part in np.unique(parts):
            runs, lengths = _runs(self.artifact.folder, self.vectors.parts[part][0])
            own = lengths.cumsum().searchsorted(offsets[parts == part], "right")
            places[:, parts == part] = runs[:, own]
        described = self.documents.describe_in(*places).set_axis(found)
        return with_source(hits, described.reindex(range(len(hits))))
