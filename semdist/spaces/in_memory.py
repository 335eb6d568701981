"""A space of vectors that lie in no store."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from semdist.spaces.space import Space
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, Rows, layout
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.aliases import corpus_tokens


@dataclass(frozen=True)
class _HeldMatrix(Matrix):
    """A matrix with one part, which is `held`."""

    held: Rows = None

    def part(self, index: int) -> Rows:
        return self.held

    def take(self, rows: np.ndarray | Sequence[int]) -> Rows:
        return self.held[self.locate(np.asarray(rows, np.int64))[1]]


def space_in_memory(
    name: str, words: list[str], vectors: Rows, counts: np.ndarray | None = None
) -> Space:
    """Its words are found as an `imported` space's are. vectors: float32, which are not copied."""
    tokenizer, folder = Tokenizer(), Folder(f"memory://{name}")
    shape = layout([("0", len(words), 0)], vectors.shape[1], sparse=hasattr(vectors, "indptr"))
    info = {"vectors": shape, "tokenizer": asdict(tokenizer)}
    manifest = {"kind": "imported", "settings": {}, "files": {}, "digest": "", "info": info}
    space = Space(name, Artifact(folder, "", manifest))
    space.matrix = _HeldMatrix(folder, **shape, held=vectors)
    counts = np.zeros(len(words), np.int64) if counts is None else counts
    tokens = corpus_tokens(words, tokenizer)
    space._table = pa.table({"word": words, "token": tokens, "count": counts})
    return space
