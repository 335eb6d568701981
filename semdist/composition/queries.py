"""The queries on texts that a space and a `[composed]` table both answer."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from semdist.composition.batch import Documents, Pairs, Query, TextColumns
from semdist.composition.composer import Composer
from semdist.composition.composers import Model
from semdist.errors import SemdistError, UnknownWordsWarning, listed, require_arguments
from semdist.store.matrix import dense, refuse_dense
from semdist.vectors.columns import Column, is_batch
from semdist.vectors.rows import has_direction, paired_cosines, unit


class TextQueries(ABC):
    """`compose`, `similarity`, `pairwise` and `encode`, for single queries and for batches."""

    @abstractmethod
    def composer_of(self, model: Model | None = None, **parameters: Any) -> Composer:
        """The composer that a query with this `model` and these parameters uses."""

    def _parameters(self, model: Model | None) -> Sequence[str]:
        """The names of the parameters that a query with this `model` may give."""
        return ()

    def _composer_in(
        self, call: Callable[..., Any], model: Model | None, parameters: dict[str, Any]
    ) -> Composer:
        """`composer_of` for a call, whose keywords may be slips for its own arguments."""
        if parameters:
            require_arguments(call, parameters, self._parameters(model))
        return self.composer_of(model, **parameters)

    def __getstate__(self) -> dict[str, Any]:
        """Without what was loaded from the store, which a copy loads again."""
        cls = type(self)
        held = vars(self).items()
        return {k: v for k, v in held if not isinstance(getattr(cls, k, None), cached_property)}

    def __deepcopy__(self, memo: object) -> Self:
        """What is stored never changes, so scikit-learn's clones can share it."""
        return self

    @overload
    def compose(self, text: Query, model: Model | None = ..., **options: Any) -> np.ndarray: ...

    @overload
    def compose(self, text: Column, model: Model | None = ..., **options: Any) -> pd.DataFrame: ...

    def compose(
        self,
        text: Any,
        model: Model | None = None,
        *,
        relation: Any = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> np.ndarray | pd.DataFrame:
        """The vector of a text or a bracketed tree. Unknown words are left out, with a warning.

        In a space, `model` is "additive" or another name, a plug-in's class, or a function of a
        modifier's vector and its head's. A `[composed]` table takes none, since it has its own.

        A batch gives the columns v0, v1, ..., unknown and problem, and `relation` may be a column
        too. A row with unknown words is missing, unless `skip_unknown` lets it do without them.

        >>> space.compose("practical difficulty", model="dilation", lam=8)
        >>> space.compose("(VP (VB solve) (NP (NNS problems)))", model="dilation")
        >>> space.compose("solve problems", model="dilation", relation="verb-object")
        >>> space.compose("barn owl", model=lambda u, v: np.maximum(u, v))
        >>> space.compose(stimuli["phrase"])
        >>> sentences.compose("owls hunt at night")
        """
        composer = self._composer_in(self.compose, model, parameters)
        if is_batch(text):
            _require_texts("compose", composer, text)
            return TextColumns(composer, [text], relation, skip_unknown).vectors()
        return composer.vector(text, relation)

    def encode(
        self,
        texts: "Query | Column",
        model: Model | None = None,
        *,
        relation: Any = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> np.ndarray:
        """Float32 (texts, dimensions), for other libraries. It has the options of `compose`.

        It is never NaN: a text that is missing or has no known word gets zeros, with a warning.
        Unknown words are left out or inferred, with a warning unless `skip_unknown` expects them.

        >>> space.encode(reviews["text"], model="sif")
        """
        composer = self._composer_in(self.encode, model, parameters)
        _require_texts("encode", composer, texts)
        batch = Documents(composer, texts if is_batch(texts) else [texts], relation)
        vectors, notes = batch.array(0), _missing(batch, "zeros")
        if batch.broken_trees:
            notes.append(f"Read as plain text, being no trees: {listed(batch.broken_trees, 3)}.")
        if not skip_unknown:
            composer.space.warn_inferred(batch.inferred_words, stacklevel=3)
        if batch.unknown_words and not skip_unknown:
            notes.append(f"Left out, as not in {composer.owner}: {listed(batch.unknown_words)}.")
        if notes:
            warnings.warn(" ".join(notes), UnknownWordsWarning, stacklevel=2)
        return vectors

    def to_sklearn(self, model: Model | None = None, **parameters: Any) -> Any:
        """A scikit-learn transformer that calls `encode`.

        Its parameters, for a grid search, are `source`, `model` and `parameters`.

        >>> make_pipeline(space.to_sklearn("sif"), LogisticRegression()).fit(texts, labels)
        """
        self._composer_in(self.to_sklearn, model, parameters)
        try:
            from semdist.composition.transformer import TextEncoder
        except ModuleNotFoundError as error:
            raise SemdistError("to_sklearn needs scikit-learn. Install that package.") from error
        return TextEncoder(self, model, parameters or None)

    def pairwise(
        self,
        texts: Column,
        others: "Query | Column | None" = None,
        model: Model | None = None,
        *,
        relation: str | None = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> pd.DataFrame:
        """The cosine of each text, as rows, with each of `others` or of themselves, as columns.

        Either may be vectors, which are labelled by number. As in any batch, a text with unknown
        words gets missing values unless `skip_unknown` is set. A warning names them.

        >>> space.pairwise(["owl", "hawk", "sailing ship"])
        """
        composer = self._composer_in(self.pairwise, model, parameters)
        sides = [
            TextColumns(composer, [_as_column(composer, side)], relation, skip_unknown)
            for side in ([texts] if others is None else [texts, others])
        ]
        values = _all_cosines(composer, sides[0], sides[-1])
        notes = [note for side in sides for note in _missing(side, "missing values")]
        if unknown := [word for side in sides for word in side.unknown_words]:
            remedy = "They are left out." if skip_unknown else "skip_unknown=True leaves them out."
            notes.append(f"Not in {composer.owner}: {listed(unknown)}. {remedy}")
        if notes:
            warnings.warn(" ".join(notes), UnknownWordsWarning, stacklevel=2)
        composer.space.warn_inferred([w for side in sides for w in side.inferred_words], 3)
        labels = [[str(c) if isinstance(c, Query) else c for c in s.columns[0]] for s in sides]
        return pd.DataFrame(values, labels[0], labels[-1], copy=False)

    @overload
    def similarity(
        self, a: Query, b: Query, model: Model | None = ..., **options: Any
    ) -> float: ...

    @overload
    def similarity(
        self, a: Column, b: "Query | Column", model: Model | None = ..., **options: Any
    ) -> pd.DataFrame: ...

    @overload
    def similarity(
        self, a: Query, b: Column, model: Model | None = ..., **options: Any
    ) -> pd.DataFrame: ...

    def similarity(
        self,
        a: Any,
        b: Any,
        model: Model | None = None,
        *,
        relation: Any = None,
        skip_unknown: bool = False,
        **parameters: Any,
    ) -> float | pd.DataFrame:
        """The cosine of two words, texts or vectors, with the options of `compose`.

        A batch pairs two columns row by row, or one query with each row. Columns: similarity,
        unknown, problem.

        >>> space.similarity("old person", "elderly lady")
        >>> stimuli.join(space.similarity(stimuli["prime"], stimuli["target"]))
        >>> space.similarity(["nurse", "pilot"], space["she"] - space["he"])
        """
        composer = self._composer_in(self.similarity, model, parameters)
        if not is_batch(a, b):
            return composer.similarity(a, b, relation)
        if any(is_batch(query) and not is_vector(composer, query) for query in (a, b)):
            return Pairs(composer, [a, b], relation, skip_unknown).similarities()
        u, v = direction(composer, a, relation), direction(composer, b, relation)
        return float(paired_cosines(u[None], v[None])[0])


def is_vector(composer: Composer, query: object) -> bool:
    """Whether a query is one vector."""
    vectors = composer.given_vectors(query)
    return vectors is not None and vectors.ndim == 1


def direction(composer: Composer, query: Any, relation: str | None = None) -> np.ndarray:
    """The vector of one text or vector, which is refused if nothing can be compared with it."""
    if (vector := composer.given_vectors(query)) is not None:
        if not has_direction(vector[None])[0]:
            raise SemdistError("The query's vector is zero or not finite, so nothing is like it.")
    elif not np.count_nonzero(vector := composer.vector(query, relation, stacklevel=5)):
        raise composer.space.lexicon.zero(query)
    return vector


def _require_texts(call: str, composer: Composer, texts: object) -> None:
    if composer.given_vectors(texts) is not None:
        raise SemdistError(f"{call} takes texts, not vectors.")


def _as_column(composer: Composer, query: Any) -> Any:
    if is_vector(composer, query):
        return np.array([list(query)], np.float32)
    return query if is_batch(query) else [query]


def _missing(batch: TextColumns, fate: str) -> list[str]:
    """A sentence on the rows that have no vector, if there are any."""
    if not len(rows := np.flatnonzero(batch.problems != "")):
        return []
    return [
        f"{len(rows):,} of {len(batch.index):,} texts have no vector, and get {fate}. The first is "
        f"{batch.columns[0][rows[0]]!r:.60} ({batch.problems[rows[0]].rstrip('.')})."
    ]


def _all_cosines(composer: Composer, left: TextColumns, right: TextColumns) -> np.ndarray:
    refuse_dense(len(left.index), len(right.index))
    values = np.full((len(left.index), len(right.index)), np.nan, np.float32)
    if composer.function.fixed_size:
        rows, vectors = left.directions()
        columns, others = (rows, vectors) if right is left else right.directions()
        values[np.ix_(rows, columns)] = dense(unit(vectors) @ unit(others).T).clip(-1, 1)
    else:
        # Tensors are compared without being built, which takes a pair at a time.
        (rows, texts), (columns, others) = left.texts(), right.texts()
        for row, text in zip(rows, texts, strict=True):
            values[row, columns] = composer.similarities([text] * len(others), others)
    return values
