"""A stored word space, as a notebook sees it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer, Composers
from semdist.composition.text import Text
from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import SemdistError
from semdist.query.lexicon import Lexicon
from semdist.query.search import Search, unit
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, dense


class Space:
    """A vector for each word. Queries are tokenised the way that the corpus was.

    >>> space = semdist.open("store").space("svd")
    >>> space.neighbors("owl", k=3)
    """

    def __init__(self, name: str, artifact: Artifact) -> None:
        self.name = name
        self.artifact = artifact
        self.matrix = Matrix.of(artifact)
        self.search = Search(self.matrix)
        self.composers = Composers(self)

    def __repr__(self) -> str:
        words, dimensions = self.matrix.shape
        return (
            f"<Space {self.name}: {self.artifact.kind}, {words:,} words, {dimensions:,} dimensions>"
        )

    @cached_property
    def words(self) -> list[str]:
        """Most frequent first."""
        return self.artifact.folder.read_table("words.parquet", ["word"])["word"].to_pylist()

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each of `words` occurs in the training text."""
        return self.artifact.folder.read_table("words.parquet", ["count"])["count"].to_numpy()

    @cached_property
    def contexts(self) -> list[str] | None:
        """What each dimension counts, in an explicit space; None in any other."""
        if "contexts.parquet" not in self.artifact.manifest["files"]:
            return None
        return self.artifact.folder.read_table("contexts.parquet")["context"].to_pylist()

    @cached_property
    def vectors(self) -> np.ndarray:
        """Float32 (words, dimensions), memory-mapped and read-only. Refused past 8 GiB."""
        return self.matrix.assembled()

    @cached_property
    def lexicon(self) -> Lexicon:
        tokenizer = Tokenizer(**self.artifact.info["tokenizer"])
        return Lexicon(f"space {self.name}", tuple(self.words), tokenizer)

    @property
    def info(self) -> Json:
        """What the model recorded, such as `singular_values`."""
        return self.artifact.info

    def __len__(self) -> int:
        return len(self.matrix)

    def __iter__(self) -> Any:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.lexicon.find(word) >= 0

    def __getitem__(self, word: str) -> np.ndarray:
        return self.matrix[self.lexicon.row(word)]

    def composer(self, model: str = "additive", **parameters: Any) -> Composer:
        """What composes batches of texts. Without parameters it has the tuned ones, if any."""
        return self.composers.get(model, parameters)

    def compose(
        self, text: str, model: str = "additive", *, relation: str | None = None, **parameters: Any
    ) -> np.ndarray:
        """The vector of a text or a bracketed tree. Unknown words are left out, with a warning.

        >>> space.compose("practical difficulty", model="dilation", lam=8)
        >>> space.compose("(VP (VB solve) (NP (NNS problems)))", model="dilation")
        >>> space.compose("solve problems", model="dilation", relation="verb-object")
        """
        return self.composer(model, **parameters).vector(text, relation)

    def similarity(self, a: str, b: str, model: str = "additive", **options: Any) -> float:
        """The cosine of two words or texts. `options` are those of `compose`.

        >>> space.similarity("old person", "elderly lady")
        """
        relation = options.pop("relation", None)
        return self.composer(model, **options).similarity(a, b, relation)

    def neighbors(
        self, text: str, k: int = 10, model: str = "additive", **options: Any
    ) -> pd.DataFrame:
        """The `k` words nearest to a word or text, other than its own. Columns: word, similarity.

        >>> space.neighbors("barn owl", k=5)
        """
        relation = options.pop("relation", None)
        composer = self.composer(model, **options)
        read = composer.checked(text, relation, stacklevel=3)
        vector = dense(composer.vectors([read]))[0]
        self._require_direction(text, vector)
        return self._nearest(vector, [row for row in self.lexicon.rows(read.tokens) if row >= 0], k)

    def analogy(self, a: str, b: str, c: str, k: int = 10) -> pd.DataFrame:
        """`a` is to `b` as `c` is to these words, by 3CosAdd. Columns: word, similarity.

        >>> space.analogy("man", "king", "woman")
        """
        rows = [self.lexicon.row(word) for word in (a, b, c)]
        vectors = unit(self.matrix[rows])
        for word, vector in zip((a, b, c), vectors, strict=True):
            self._require_direction(word, vector)
        return self._nearest(vectors[1] - vectors[0] + vectors[2], rows, k)

    def to_gensim(self) -> Any:
        """A copy of the vectors as gensim's `KeyedVectors`, with each word's count."""
        from gensim.models import KeyedVectors

        vectors = KeyedVectors(self.matrix.columns)
        vectors.add_vectors(self.words, np.array(self.vectors))
        vectors.expandos["count"] = self.counts.copy()
        return vectors

    def _read(self, text: str) -> tuple[list[int], Text]:
        """A text's rows, -1 for unknown words, and the text as it was read."""
        read = self.composer().checked(text)
        return self.lexicon.rows(read.tokens), read

    def _require_direction(self, text: str, vector: np.ndarray) -> None:
        if not vector.any():
            raise SemdistError(
                f"The vector of {text!r} in {self.lexicon.owner} is zero, so nothing is like it."
            )

    def _nearest(self, vector: np.ndarray, exclude: list[int], k: int) -> pd.DataFrame:
        rows, cosines = self.search.nearest(vector, k, exclude)
        words = [self.lexicon.words[row] for row in rows]
        return pd.DataFrame({"word": words, "similarity": cosines})
