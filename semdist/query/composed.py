"""Stored phrase and sentence vectors, and the function that made them."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.composition.batch import Query, TextColumns
from semdist.composition.binary import Tuned
from semdist.composition.composer import Composer
from semdist.composition.composers import Model, composer_for
from semdist.composition.function import Composition, composition_of
from semdist.composition.networks.composer import NetworkComposer
from semdist.composition.queries import TextQueries, direction, is_vector
from semdist.corpus.documents import DocumentRows
from semdist.corpus.where import Where
from semdist.errors import SemdistError
from semdist.query.fitted import Fitted
from semdist.query.predictions import Predictions
from semdist.query.sources import Sources, has_sources
from semdist.registry import COMPOSITIONS
from semdist.spaces.space import Space
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix
from semdist.vectors.columns import Column, is_batch
from semdist.vectors.export import export_vectors
from semdist.vectors.index import IndexedSearch
from semdist.vectors.search import Search


class Composed(TextQueries, DocumentRows):
    """A `[composed]` table: stored vectors of texts, and the function that composes new ones.

    `vectors` is a lazy view that slices like an array. Queries take batches, as a space's do.

    >>> sentences = semdist.open("store").composed("sentences")
    >>> sentences.neighbors("owls hunt at night", k=3)
    >>> sentences.texts[0], sentences.vectors[0]
    >>> sentences.similarity(pairs["first"], pairs["second"], skip_unknown=True)
    """

    def __init__(
        self,
        name: str,
        artifact: Artifact,
        space: Space,
        fitted: Artifact | None,
        model: type[Composition] | None = None,
        index: Artifact | None = None,
    ) -> None:
        self.name = name
        self.artifact = artifact
        self.space = space
        self.vectors = Matrix.of(artifact)
        self.fitted = fitted
        self._index = index
        self._model = model
        self._supply_model()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._supply_model()

    def _supply_model(self) -> None:
        if self._model:
            COMPOSITIONS.supply(self._model, self.artifact.settings, f"composed.{self.name}")

    @cached_property
    def _exact_search(self) -> Search:
        return Search(self.vectors)

    @cached_property
    def _indexed_search(self) -> Search:
        assert self._index
        return IndexedSearch(self.vectors, self._index)

    @cached_property
    def composer(self) -> Composer:
        """What composes batches of new texts as the stored ones were."""
        COMPOSITIONS.warn_if_changed(self.artifact.settings)
        return composer_for(self.space, composition_of(self.artifact.info["function"]), self.fitted)

    def composer_of(self, model: Model | None = None, **parameters: Any) -> Composer:
        if model or parameters:
            raise SemdistError(
                f"composed.{self.name} has its own model, so a query takes no other, and no "
                "parameters. If that is a plug-in, pass its class to `build.composed`."
            )
        return self.composer

    def __repr__(self) -> str:
        model = self.artifact.info["function"]["model"]
        return f"<Composed {self.name}: {model} on {self.space.name}, {len(self):,} texts>"

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def texts(self) -> list[str]:
        """The text of each row of `vectors`, as it was written. This loads them all."""
        parts = range(len(self.vectors.parts))
        return [text for part in parts for text in self._labels(part, ["text"])["text"].to_pylist()]

    def neighbors(
        self,
        text: "Query | Column",
        k: int = 10,
        *,
        where: Where | None = None,
        among: "Column | range | None" = None,
        exact: bool = False,
        relation: Any = None,
        skip_unknown: bool = False,
        **others: Any,
    ) -> pd.DataFrame:
        """The `k` stored texts nearest to a text or vector, by row. Columns: text, similarity.

        The corpus's sentences also get document, title and the fields, by which `where` selects.
        `among` has the only rows that may be answers: their numbers, or a mask over all rows.
        A table with `index = true` may miss a near text, unless `exact` has it read every vector.

        A batch keeps its own index. Columns: query, rank, text, similarity, row, unknown, problem.

        >>> sentences.neighbors("owls hunt at night", k=3)
        >>> sentences.neighbors("the price of wheat", where={"year": {"min": 1900}})
        """
        self._composer_in(self.neighbors, None, others)
        self._require_texts()
        composer, candidates = self._as_stored.searching_texts(), self._candidates(among)
        search = self._exact_search if exact or not self._index else self._indexed_search
        if where is not None:
            selected = self._selected(where)
            candidates = selected if candidates is None else np.intersect1d(candidates, selected)
        if is_batch(text) and not is_vector(composer, text):
            batch = TextColumns(composer, [text], relation, skip_unknown)
            asked, vectors = batch.directions()
            found = search.nearest_each(vectors, k, among=candidates)
            hits = batch.neighbors(asked, found, "text", self._texts_at(found.rows), numbered=True)
            return self._sources.added_to(hits, hits["row"]) if self._sources else hits
        vector = direction(composer, text, relation)
        rows, cosines = search.nearest(vector, k, among=candidates)
        hits = pd.DataFrame({"text": self._texts_at(rows), "similarity": cosines}, index=rows)
        return self._sources.added_to(hits, hits.index) if self._sources else hits

    def predict(self, text: Any, second: Any = None) -> Any:
        """A trained network's answer for a text or tree, or for a pair: a class, or a rating.

        A batch gives the columns prediction, unknown and problem.

        >>> build.composed("sentiment").predict("(2 (2 (2 not) (2 very)) (2 funny))")
        >>> build.composed("relatedness").predict("a man is cooking", "someone makes a meal")
        """
        network, texts = self._asked(text, second)
        if is_batch(*texts):
            return Predictions(network, texts).answers()
        return network.outputs.answers(network.one_row(*texts))[0]

    def probabilities(self, text: Any, second: Any = None) -> "pd.Series | pd.DataFrame":
        """As `predict`, but the probability of each class, or of each of five ratings.

        >>> build.composed("sentiment").probabilities("not very funny")
        """
        network, texts = self._asked(text, second)
        if is_batch(*texts):
            return Predictions(network, texts).probabilities()
        return pd.Series(network.one_row(*texts)[0], network.outputs.values)

    @property
    def training(self) -> pd.DataFrame:
        """By epoch, a network's `loss`, its `dev` score, and whether those weights were `kept`."""
        info = self._network.fitted.info
        table = pd.DataFrame(
            info["epochs"], pd.RangeIndex(1, len(info["epochs"]) + 1, name="epoch")
        )
        return table[["loss", "dev"]].assign(kept=table.index == info["best"] + 1)

    def export(
        self, path: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the texts and their vectors, as `Space.export` does. Only Parquet holds blanks.

        >>> sentences.export("sentences.parquet")
        """
        self._require_texts()
        export_vectors(lambda part, _: self._labels(part), self.vectors, path, format, overwrite)

    def weights(self, word: str | None = None, relation: str | None = None) -> np.ndarray:
        """A fitted matrix: [A B] without a word, and else the word's or affix's U, for p = U v.

        With "subject-verb-object" it is the verb's tensor, with the axes result, subject, object.

        >>> build.composed("functions").weights("red", "adjective-noun")
        """
        return Fitted(self.name, self.composer, "fits no matrices").weights(word, relation)

    @cached_property
    def observed(self) -> tuple[pd.DataFrame, Matrix]:
        """The phrases that were fitted on (columns: text, relation, count), and their vectors."""
        return Fitted(self.name, self.composer, "observes no phrases").observed()

    @property
    def _network(self) -> NetworkComposer:
        if not isinstance(self.composer, NetworkComposer):
            raise SemdistError(
                f"composed.{self.name} was trained on no task. Give a [composed] table a network "
                'and a task, such as model = "tree_lstm" and task = "sst".'
            )
        return self.composer

    def _asked(self, text: Any, second: Any) -> tuple[NetworkComposer, list[Any]]:
        network, texts = self._network, [text] if second is None else [text, second]
        if len(texts) != network.outputs.texts:
            wanted = "pairs, so pass two texts" if second is None else "single texts, so pass one"
            raise SemdistError(f"composed.{self.name} was trained on {wanted}.")
        return network, texts

    def _require_texts(self) -> None:
        if not len(self):
            raise SemdistError(
                f"composed.{self.name} stores no texts: its table has no `units`, or none of "
                "them was frequent and known enough."
            )

    @cached_property
    def _sources(self) -> Sources | None:
        if not has_sources(self.artifact):
            return None
        return Sources(self.artifact, self.vectors, self.training_documents)

    def _selected(self, where: Where) -> np.ndarray:
        if not self._sources:
            raise SemdistError(
                f"composed.{self.name} does not know its texts' documents, so it takes no `where`. "
                'Build it again, with units = "sentences".'
            )
        return self._sources.rows(where)

    def _candidates(self, among: Any) -> np.ndarray | None:
        """The rows that a search is limited to, in order, or None for all."""
        if among is None:
            return None
        rows = np.asarray(list(among) if isinstance(among, set | frozenset) else among)
        if rows.dtype == bool and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        numbers = rows.ndim == 1 and (rows.dtype.kind in "iu" or not rows.size)
        if not numbers or ((rows < 0) | (rows >= len(self))).any():
            raise SemdistError(
                f"`among` takes rows of composed.{self.name}: numbers from 0 to {len(self) - 1:,}, "
                "or a mask with a value for each."
            )
        mask = np.zeros(len(self), bool)
        mask[rows.astype(np.int64, copy=False)] = True
        return np.flatnonzero(mask)

    def _texts_at(self, rows: np.ndarray) -> list[str]:
        parts, offsets = self.vectors.locate(rows)
        found = np.empty(len(rows), object)
        for part in np.unique(parts):
            name, own = f"texts/{self.vectors.parts[part][0]}.parquet", parts == part
            found[own] = self.artifact.folder.read_cells(name, "text", offsets[own])
        return found.tolist()

    @cached_property
    def _as_stored(self) -> Composer:
        """Stored texts without trees have the plain parameters, and so must a query for them."""
        account = self.artifact.info["account"]
        plain = 2 * account.get("texts.parsed", 0) < account["texts.kept"]
        by_relation = isinstance(self.composer.function, Tuned)
        return self.composer.varied({"relations": {}}) if plain and by_relation else self.composer

    def _labels(self, part: int, columns: list[str] | None = None) -> pa.Table:
        name = self.vectors.parts[part][0]
        return self.artifact.folder.read_table(f"texts/{name}.parquet", columns)
