"""The documents that a `[composed]` table's stored sentences come from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semdist.corpus.documents import TrainingDocuments, with_source
from semdist.corpus.where import Where
from semdist.errors import SemdistError
from semdist.query.documents import selected_shards
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix


def has_sources(artifact: Artifact) -> bool:
    """Phrases and listed texts have no one document, and builds before 0.4.0 did not keep it."""
    return any(name.startswith("sources/") for name in artifact.manifest["files"])


@dataclass(frozen=True)
class Sources:
    """For each part of `vectors`, the artifact lists each row's shard and document."""

    artifact: Artifact
    vectors: Matrix
    documents: TrainingDocuments

    def _read(self, part: int) -> np.ndarray:
        """Int32 (2, rows): a shard's index, and a position among its training documents."""
        name = f"sources/{self.vectors.parts[part][0]}.parquet"
        return np.array(self.artifact.folder.read_table(name).columns)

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
            places[:, parts == part] = self._read(part)[:, offsets[parts == part]]
        described = self.documents.describe_in(*places).set_axis(found)
        return with_source(hits, described.reindex(range(len(hits))))
