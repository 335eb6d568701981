"""Opening a build."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd

from semdist.corpus.training import SHARD_INPUTS
from semdist.corpus.where import Where
from semdist.errors import SemdistError
from semdist.evaluation.scores import SCORES
from semdist.files.locations import resolve
from semdist.query.change import WORDS, Words
from semdist.query.comparison import Comparison, model_differences
from semdist.query.concordance import concordance
from semdist.query.contents import BuildContents
from semdist.query.documents import list_documents
from semdist.query.frequencies import grouped_frequencies
from semdist.query.summaries import build_html
from semdist.store.artifact import Json
from semdist.store.export import export_build
from semdist.store.folder import Folder
from semdist.store.ledger import Ledger
from semdist.store.store import Store
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.columns import Column
from semdist.vectors.lexicon import require_text
from semdist.vectors.search import require_count


def open_build(
    store: str | os.PathLike[str], build: str | None = None, recipe: str | None = None
) -> "Build":
    """The current build of a store, or the one with the id or pin `build`.

    `recipe` is needed only where several recipes share the store. A `Build` never changes,
    whatever is built after it was opened.

    >>> build = semdist.open("store")
    """
    opened = Store.at(store, cached=True)
    return Build(opened, *opened.choose(recipe, build))


class Build(BuildContents):
    """Everything that one run of a recipe made."""

    def _repr_html_(self) -> str:
        return build_html(self)

    def previous(self) -> "Build | None":
        """The build that was current when this one was last promoted or held, if any.

        >>> build.compare(build.previous())
        """
        ledger, found = Ledger(), None
        for event in self.history.events():
            judged = event["event"] in ("promoted", "held") and event["build"] == self.id
            if judged and ledger.current != self.id:
                found = ledger.current
            ledger.apply(event)
        return Build(self._store, self.history, found) if found else None

    def score_history(self) -> pd.DataFrame:
        """The `scores` of every build of this recipe, pruned ones too, oldest first.

        The columns build, created and status come first.

        >>> build.score_history().query("subset == 'all' and benchmark == 'men'")
        """
        ledger, tables = self.history.ledger(), []
        for id in self.history.in_order():
            build = Build(self._store, self.history, id)
            created = datetime.fromisoformat(build.record["created"])
            tables.append(build.scores.assign(build=id, created=created, status=ledger.status(id)))
        table = pd.concat([scores for scores in tables if len(scores)] or tables, ignore_index=True)
        return table.reindex(columns=["build", "created", "status", *SCORES.names])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page on this build. An earlier report there is replaced.

        >>> build.report("report.html")
        """
        from semdist.plots.report import write_report

        write_report(self, path)

    def export(self, store: str | os.PathLike[str]) -> None:
        """Copy this build, under its id, to a new store that holds none of the corpus's text.

        >>> build.export("for-the-reviewers")
        """
        export_build(self._store, self.history, self.id, Folder(resolve(store)))

    def compare(
        self, other: "Build", *, words: Words = WORDS, twin: "Build | None" = None
    ) -> Comparison:
        """What changed from `other` to this build: `scores`, `gained`, `lost` and `changes`.

        The builds may come from two corpora and two stores. Meanings are compared for a list of
        `words`, or for so many of the most frequent that they share. `twin` is `other` built again
        with another seed, which measures the noise floor; without it the floor is estimated from
        words of like frequency.

        >>> semdist.open("store").compare(semdist.open("store", build="paper")).changes.head()
        >>> build.compare(build.previous(), words=["owl", "hawk"]).changes
        """
        return Comparison(self, other, words, twin)

    def compare_models(self, model: str, other: str) -> pd.DataFrame:
        """Two models' headline scores on each benchmark, over the `items` that both cover.

        Columns: benchmark, metric, composition, other_composition, score, other_score, difference
        (the first less the other), low and high (its 95% interval, by a paired bootstrap), error
        (its standard error) and items. Two spaces are compared under the same composition.

        >>> build.compare_models("svd", "skipgram")
        """
        return model_differences(self, model, other)

    @cached_property
    def provenance(self) -> Json:
        """What a paper must cite: `id`, the resolved `recipe`, `tuned` parameters by stage,
        `versions`, corpus `files` with their hashes, and `accounts` of what was left out.

        >>> json.dumps(build.provenance)
        """
        infos = {
            name: self.artifact(name).info
            for name, stage in self._stages.items()
            if not self._store.root.is_left_out(f"{stage['path']}/")
        }
        accounts = {name: info["account"] for name, info in infos.items() if info.get("account")}
        tuned = {name: info["tuned"] for name, info in infos.items() if info.get("tuned")}
        sources = self.history.sources(self.id)
        # A skipped file changes no artifact, so the account of files is in the build's record.
        accounts["corpus"] = accounts.get("corpus", {}) | sources.pop("account", {})
        return {**self.record, **sources, "accounts": accounts, "tuned": tuned}

    @property
    def documents(self) -> pd.DataFrame:
        """The corpus's documents, or those that its `where` selects. This loads them all.

        Columns: id, title, file, words, and each field. If some are no training text, `held_out`
        says why: "dev", "test" or "max_words".

        >>> build.documents.groupby("year")["words"].sum()
        """
        catalog = self.training_documents().catalog
        return list_documents(catalog, *map(self.artifact, SHARD_INPUTS.values()))

    def concordance(
        self, text: str, k: int | None = 20, width: int = 6, *, where: Where | None = None
    ) -> pd.DataFrame:
        """The first `k` uses of a word or phrase in the training text; all of them for None.

        Columns: left, match and right (tokens, `width` on each side), the sentence as it was
        written, and its document's id, title and fields. `where` selects documents by those.

        >>> build.concordance("barn owl", k=5)
        >>> build.concordance("liberty", where={"year": {"min": 1900}})
        """
        require_count(1 if k is None else k)
        if not isinstance(width, int | np.integer) or width < 0:
            raise SemdistError(f"width = {width!r} is not a number of words.")
        require_text(text)
        if not (
            tokens := Tokenizer.stored(self.artifact("vocabulary").info["tokenizer"]).tokens(text)
        ):
            raise SemdistError(f"{text!r} has no words.")
        return concordance(self.training_documents(), tokens, k, width, where)

    def frequencies(
        self,
        words: "str | Column",
        *,
        by: str | Sequence[str] | None = None,
        where: Where | None = None,
    ) -> pd.DataFrame:
        """How often words or phrases occur in the training text, also below `min_count`.

        Columns: word, count, per_million, zipf (log10 of the count per billion; missing for a
        word that never occurs) and documents. A column keeps its index, and a row without
        text gets missing values. A phrase lies within one sentence.

        by: a field, or several. Each word then has a row for each value, and one for documents
        without a value. where: selects documents. For these, or a phrase, the corpus is read.

        >>> build.frequencies(["owl", "vole", "barn owl"])
        >>> build.frequencies(["war", "peace"], by="year", where={"party": "Whig"})
        """
        vocabulary = self.artifact("vocabulary")
        return grouped_frequencies(vocabulary, self.training_documents, words, where, by)
