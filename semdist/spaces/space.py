"""A stored word space, as a notebook sees it."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import pandas as pd

from semdist.composition.batch import Pairs, Query, TextColumns
from semdist.composition.composer import Composer
from semdist.composition.composers import Composers, Model, parameters_of
from semdist.composition.queries import TextQueries, direction, is_vector
from semdist.errors import SemdistError
from semdist.spaces.summary import space_html
from semdist.store.artifact import Artifact
from semdist.vectors.columns import Column, is_batch
from semdist.vectors.lookup import open_vectors
from semdist.vectors.words import WordVectors


class Space(WordVectors, TextQueries):
    """Word vectors that also compose texts. Queries are tokenised the way that the corpus was.

    `compose`, `similarity` and `neighbors` also take columns or lists of texts. They then return a
    DataFrame with the same index, in which a row that has no answer gets a missing value, names
    its `unknown` words and states its `problem`.

    >>> space = semdist.open("store").space("svd")
    >>> space.neighbors("owl", k=3)
    """

    def __init__(self, name: str, artifact: Artifact) -> None:
        super().__init__(name, artifact)
        self.composers = Composers(self)

    def _repr_html_(self) -> str:
        return space_html(self)

    def composer(self, model: Model = "additive", **parameters: Any) -> Composer:
        """What composes batches of texts. Without parameters it has the tuned ones, if any.

        >>> space.composer("dilation").function
        """
        return self.composers.get(model, parameters)

    def composer_of(self, model: Model | None = None, **parameters: Any) -> Composer:
        return self.composer("additive" if model is None else model, **parameters)

    def _parameters(self, model: Model | None) -> Sequence[str]:
        return parameters_of("additive" if model is None else model)

    def neighbors(
        self,
        text: "Query | Column",
        k: int = 10,
        model: Model = "additive",
        *,
        among: Iterable[str] | None = None,
        min_count: float = 0,
        relation: Any = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> pd.DataFrame:
        """The `k` words nearest to a word, a text or a vector. Columns: word, similarity.

        A text's own words are left out. `among` lists the only words that may be answers, and
        `min_count` is how often they must occur in the training text.

        A batch repeats each row's index. Columns: query, rank, word, similarity, unknown, problem.

        >>> space.neighbors("barn owl", k=5, min_count=50)
        >>> space.neighbors(space["she"] - space["he"], among=["nurse", "pilot", "poet"])
        >>> space.neighbors(["owl", "vole", "barn owl"], k=5)
        """
        composer = self._composer_in(self.neighbors, model, parameters).searching_words()
        if not composer.function.in_space:
            raise SemdistError(f"The vectors of {model} lie outside the space, so no word is near.")
        candidates = self._candidates(among, min_count)
        if is_vector(composer, text):
            return self._frame(*self.search.nearest(direction(composer, text), k, (), candidates))
        if is_batch(text):
            batch = TextColumns(composer, [text], relation, skip_unknown)
            asked, vectors = batch.directions()
            found = self.search.nearest_each(vectors, k, batch.own_rows(asked), candidates)
            return batch.neighbors(asked, found, "word", self._words_at(found.rows))
        vector = direction(composer, text, relation)
        own = [self.lexicon.stored_row(text)]
        if own[0] < 0 or relation:
            own = self.lexicon.rows(composer.read(text, relation).tokens)  # type: ignore[arg-type]
        return self._frame(*self.search.nearest(vector, k, own, candidates))

    def typicality(
        self,
        category: Query,
        members: Column,
        *,
        model: Model = "additive",
        relation: Any = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> pd.DataFrame:
        """Members ranked by their cosine with their category, under their own index.

        It has the options of `compose`. Columns: member, rank, similarity, unknown, problem.

        >>> space.typicality("bird", ["robin", "penguin", "barn owl"])
        """
        if is_batch(category) or not is_batch(members):
            raise SemdistError("typicality takes one category, and then a list of its members.")
        members = members if isinstance(members, pd.Series) else list(members)
        composer = self._composer_in(self.typicality, model, parameters).searching_words()
        read = composer.read(category)
        if (unknown := composer.unknown(read)) and not skip_unknown:
            raise self.lexicon.unknown(unknown[0])
        composer.require_prose(category)
        composer.checked(read, stacklevel=3)
        table = Pairs(composer, [read, members], relation, skip_unknown).similarities()
        ranks = table["similarity"].rank(method="min", ascending=False).astype("Int64")
        table.insert(0, "rank", ranks)
        table.insert(0, "member", list(members))
        return table.sort_values("rank", kind="stable")


def open_space(artifact: Artifact, name: str | None = None) -> Space:
    """A stored space, as the subclass that its model chose. name: by default, its kind."""
    return cast(Space, open_vectors(artifact, name))
