"""Opening a build."""

import os
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import DamagedError, NotFoundError, SemdistError, suggest
from semdist.evaluation.paired import Headline, Key, headlines
from semdist.evaluation.scores import SCORES
from semdist.query.comparison import Comparison
from semdist.query.composed import Composed
from semdist.query.counts import Counts
from semdist.query.lexicon import require_text
from semdist.query.space import Space
from semdist.registry import SPACES
from semdist.store.artifact import Artifact, Json
from semdist.store.curation import require_unpruned
from semdist.store.history import History
from semdist.store.store import Store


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


class Build:
    """Everything that one run of a recipe made."""

    def __init__(self, store: Store, history: History, id: str) -> None:
        self.id = id
        self.recipe = history.recipe
        self._store = store
        self.history = history
        self.record = history.record(id)
        self._stages = {stage["name"]: stage for stage in self.record["stages"]}
        self._artifacts: dict[str, Artifact] = {}
        self._spaces: dict[str, Space] = {}

    def __repr__(self) -> str:
        tables = (
            f"{s}: {', '.join(n)}" for s in ("counts", "spaces", "composed") if (n := self.names(s))
        )
        return f"<Build {'; '.join([f'{self.id} of {self.recipe}', *tables])}>"

    def names(self, section: str) -> list[str]:
        """The names of the build's "counts", "spaces" or "composed" tables."""
        paths = (name.split(".") for name in self._stages)
        return [path[1] for path in paths if len(path) == 2 and path[0] == section]

    def artifact(self, stage: str) -> Artifact:
        """A stage's stored files and manifest, by the stage's full name."""
        if stage not in self._stages:
            section, _, name = stage.partition(".")
            hint = suggest(name, self.names(section)) if name else suggest(stage, self._stages)
            raise NotFoundError(f"Build {self.id} has no [{stage}]. {hint}")
        if stage not in self._artifacts:
            try:
                self._artifacts[stage] = self._store.load(self._stages[stage])
            except DamagedError:
                require_unpruned(self.history.ledger(), self.id)
                raise
        return self._artifacts[stage]

    def digest(self, stage: str) -> str:
        """The hash of a stage's content, which is known even after the build is pruned."""
        return self._stages[stage]["digest"]

    def space(self, name: str) -> Space:
        if name not in self._spaces:
            artifact = self.artifact(f"spaces.{name}")
            self._spaces[name] = SPACES.get(artifact.kind, name).view(name, artifact)
            self._spaces[name].composers.look_in(self._stages, self.artifact)
        return self._spaces[name]

    def counts(self, name: str) -> Counts:
        return Counts(name, self.artifact(f"counts.{name}"))

    def composed(self, name: str) -> Composed:
        artifact = self.artifact(f"composed.{name}")
        space = self._stages[f"composed.{name}"]["inputs"]["space"]
        return Composed(name, artifact, self.space(space.removeprefix("spaces.")))

    @property
    def scores(self) -> pd.DataFrame:
        """One row a score, with its 95% interval. `subset` is "all" for a headline figure."""
        if "evaluation" not in self._stages:
            return SCORES.empty_table().to_pandas()
        return self.artifact("evaluation").folder.read_table("scores.parquet").to_pandas()

    @cached_property
    def headlines(self) -> dict[Key, Headline]:
        """The scores whose subset is "all", each with its answers to single items."""
        models = self._stages.get("evaluation", {}).get("inputs", {})
        return {
            headline.key: headline
            for model in (*self.names("spaces"), *self.names("composed"))
            if model in models
            for headline in headlines(
                model, self.artifact(models[model]), self.artifact("evaluation.data")
            )
        }

    def compare(
        self, other: "Build", *, words: int = 10_000, twin: "Build | None" = None
    ) -> Comparison:
        """What changed from `other` to this build: `scores`, `gained`, `lost` and `changes`.

        The builds may come from two corpora and two stores. Meanings are compared for the `words`
        most frequent that they share. `twin` is `other` built again with another seed, which
        measures the noise floor; without it the floor is estimated from words of like frequency.

        >>> semdist.open("store").compare(semdist.open("store", build="paper")).changes.head()
        """
        return Comparison(self, other, words, twin)

    @cached_property
    def provenance(self) -> Json:
        """The resolved recipe, versions, corpus files with their hashes, and what was left out."""
        infos = {name: self.artifact(name).info for name in self._stages}
        accounts = {name: info["account"] for name, info in infos.items() if info.get("account")}
        return {**self.record, **self.history.sources(self.id), "accounts": accounts}

    def frequencies(self, words: str | Iterable[str]) -> pd.DataFrame:
        """How often words occur in the training text, also those below `min_count`.

        Columns: word, count, per_million, zipf (log10 of the count per billion; missing for a
        word that never occurs) and documents.

        >>> build.frequencies(["owl", "vole"])
        """
        words = [words] if isinstance(words, str) else list(words)
        vocabulary = self.artifact("vocabulary")
        tokenizer = Tokenizer(**vocabulary.info["tokenizer"])
        for word in words:
            require_text(word)
        tokens = [" ".join(tokenizer.tokens(word)) for word in words]
        spellings = sorted({*words, *tokens})
        found = {}
        for part in {bisect_right(vocabulary.info["bounds"], word) for word in spellings}:
            name = f"frequencies/{part:05}.parquet"
            rows = vocabulary.folder.read_rows(name, [("word", "in", spellings)]).to_pylist()
            found.update({row["word"]: (row["count"], row["documents"]) for row in rows})
        for word, token in zip(words, tokens, strict=True):
            if " " in token and word not in found:
                raise SemdistError(f"{word!r} is read as several words ({token}). Ask for each.")
        pairs = [found.get(w, found.get(t, (0, 0))) for w, t in zip(words, tokens, strict=True)]
        counts, documents = np.array(pairs, np.int64).reshape(-1, 2).T
        per_million = counts * 1e6 / vocabulary.info["words"]
        return pd.DataFrame(
            {
                "word": words,
                "count": counts,
                "per_million": per_million,
                "zipf": np.log10(np.where(counts > 0, per_million, np.nan)) + 3,
                "documents": documents,
            }
        )
