"""Spaces with vectors that lie in no store."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from semdist.spaces.space import Space
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, Rows, layout
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.aliases import corpus_tokens


@dataclass(frozen=True)
class _HeldMatrix(Matrix):
    """A matrix whose last part is `held`."""

    held: Rows = None

    def part(self, index: int) -> Rows:
        return self.held if index == len(self.parts) - 1 else super().part(index)

    def _files(self, index: int) -> list[str]:
        return [] if index == len(self.parts) - 1 else super()._files(index)

    def _is_sample(self, parts: np.ndarray) -> bool:
        return False


class _HeldSpace(Space):
    """A space whose words are no cache of the store's, so that a pickle keeps them."""

    _table: pa.Table = None


def space_in_memory(
    name: str, words: list[str], vectors: Rows, counts: np.ndarray | None = None
) -> Space:
    """Its words are found as an `imported` space's are. vectors: float32, which are not copied."""
    tokenizer, folder = Tokenizer(), Folder(f"memory://{name}")
    info = {"vectors": _one_part(vectors), "tokenizer": asdict(tokenizer)}
    manifest = {"kind": "imported", "settings": {}, "files": {}, "digest": "", "info": info}
    counts = np.zeros(len(words), np.int64) if counts is None else counts
    tokens = corpus_tokens(words, tokenizer)
    table = pa.table({"word": words, "token": tokens, "count": counts})
    return with_rows(name, Artifact(folder, "", manifest), table, vectors)


def _one_part(vectors: Rows) -> Json:
    sparse = hasattr(vectors, "indptr")
    return layout([("0", vectors.shape[0], 0)], vectors.shape[1], sparse=sparse)


def with_rows(name: str, artifact: Artifact, words: pa.Table, vectors: Rows) -> Space:
    """A space that reads text as `artifact` does, but has this table of words and these vectors."""
    space = _HeldSpace(name, artifact)
    space.matrix = _HeldMatrix(space.matrix.folder, **_one_part(vectors), held=vectors)
    space._table = words
    return space


def with_inferred(space: Space, tokens: Sequence[str]) -> Space:
    """A copy that also has rows for these tokens, which it `infers`. Their counts are 0."""
    if not tokens:
        return space
    other, stored = type(space)(space.name, space.artifact), space.matrix
    shape = space.info["vectors"] | {"parts": [*stored.parts, ("inferred", len(tokens))]}
    other.matrix = _HeldMatrix(stored.folder, **shape, held=space.inferred(tokens))
    rows = [{"word": token, "token": token, "count": 0} for token in tokens]
    other._table = pa.concat_tables([space._table, pa.Table.from_pylist(rows, space._table.schema)])
    return other
