"""The tables and scores that one build holds."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from semdist.composition.function import Composition
from semdist.corpus.documents import DOCUMENT_INPUTS, DocumentRows, TrainingDocuments
from semdist.errors import DamagedError, NotFoundError, suggest
from semdist.evaluation.paired import Headline, Key, headlines
from semdist.evaluation.scores import SCORES
from semdist.registry import LANGUAGE_MODELS, SPACES
from semdist.spaces.space import Space, open_space
from semdist.store.artifact import Artifact
from semdist.store.curation import require_unpruned
from semdist.store.history import History
from semdist.store.outline import BENCHMARKS_STAGE, SCORES_STAGE, SECTIONS, Outline, stage_entries
from semdist.store.store import Store

# These are imported when they are first opened, so that a query on a space need not wait for them.
if TYPE_CHECKING:
    from semdist.query.composed import Composed
    from semdist.query.counts import Counts
    from semdist.query.language import LanguageModel

T = TypeVar("T")


class BuildContents:
    """One build's tables and scores. `Build` adds its history, provenance and exports."""

    def __init__(self, store: Store, history: History, id: str) -> None:
        self.id = id
        self.recipe = history.recipe
        self._store = store
        self.history = history
        self.record = history.record(id)
        self._stages = stage_entries(self.record)
        self.outline = Outline.of(self.record)
        self._artifacts: dict[str, Artifact] = {}
        self._spaces: dict[str, Space] = {}
        self._composed: dict[str, Composed] = {}
        self._language_models: dict[str, LanguageModel] = {}

    def __reduce__(self) -> tuple[type, tuple[Store, History, str]]:
        """Without all that has been opened, which a pickled space or table would take along."""
        return type(self), (self._store, self.history, self.id)

    def __repr__(self) -> str:
        tables = (f"{s}: {', '.join(n)}" for s in SECTIONS if (n := self.names(s)))
        return f"<Build {'; '.join([f'{self.id} of {self.recipe}', *tables])}>"

    def names(self, section: str) -> list[str]:
        """The names of the build's "counts", "spaces", "composed" or "language_models" tables.

        >>> [build.space(name) for name in build.names("spaces")]
        """
        return list(self.outline.tables(section)) if section in SECTIONS else []

    def artifact(self, stage: str) -> Artifact:
        """A stage's stored files and manifest, by the stage's full name.

        >>> build.artifact("vocabulary").info["size"]
        """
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

    def inputs(self, stage: str) -> dict[str, str]:
        """By role, the names of the stages that a stage read."""
        return self._stages[stage]["inputs"]

    def training_documents(self) -> TrainingDocuments:
        """What reads the ids, titles and fields of the documents that the models were trained on.

        >>> build.training_documents().read(["id", "year"])
        """
        stages = {role: stage for role, stage in DOCUMENT_INPUTS.items() if stage in self._stages}
        return TrainingDocuments.of({role: self.artifact(stage) for role, stage in stages.items()})

    def _with_documents(self, table: T) -> T:
        if isinstance(table, DocumentRows):
            table.open_documents = self.training_documents
        return table

    def space(self, name: str, model: type | None = None) -> Space:
        """The `[spaces]` table of this name.

        model: the class of the plug-in that it was built with, for the queries that need its code.

        >>> build.space("svd").neighbors("owl")
        """
        if model:
            SPACES.accept(model)
            self._spaces.pop(name, None)
        if name not in self._spaces:
            artifact = self.artifact(f"spaces.{name}")
            space = self._with_documents(open_space(artifact, name))
            space.composers.look_in(
                [partial(self.artifact, fit) for fit in self.outline.fits(name)]
            )
            # Only now, or another thread might compose without what was tuned.
            self._spaces.setdefault(name, space)
        return self._spaces[name]

    def counts(self, name: str) -> "Counts":
        """The `[counts]` table of this name.

        >>> build.counts("window5").count("barn", "owl")
        """
        from semdist.query.counts import Counts

        return self._with_documents(Counts(name, self.artifact(f"counts.{name}")))

    def composed(self, name: str, model: type[Composition] | None = None) -> "Composed":
        """The `[composed]` table of this name.

        model: the class of the plug-in that it was built with, which composing new texts needs.

        >>> build.composed("sentences").neighbors("owls hunt at night")
        """
        from semdist.query.composed import Composed

        if name in self._composed and not model:
            return self._composed[name]
        artifact, inputs = self.artifact(f"composed.{name}"), self.inputs(f"composed.{name}")
        table = self.record["recipe"]["composed"][name]
        if encoder := table.get("encoder"):
            space = open_space(self.artifact(inputs["space"]), encoder)
        else:
            space = self.space(table["space"])
        fitted = self.artifact(inputs["fitted"]) if "fitted" in inputs else None
        stage, index = self._stages.get(f"composed.{name}.index"), None
        if stage and not self._store.root.is_left_out(f"{stage['path']}/"):
            index = self.artifact(stage["name"])
        composed = self._with_documents(Composed(name, artifact, space, fitted, model, index))
        # It is kept for what its searches have loaded.
        self._composed[name] = composed
        return composed

    def language_model(self, name: str, model: type | None = None) -> "LanguageModel":
        """A `[language_models]` table. model: the class of the plug-in that it was built with.

        >>> build.language_model("trigram").next_words("the chief operating")
        """
        from semdist.query.language import LanguageModel

        if model:
            LANGUAGE_MODELS.accept(model)
        if name not in self._language_models:
            artifact = self.artifact(f"language_models.{name}")
            self._language_models[name] = LanguageModel(name, artifact, self.artifact("vocabulary"))
        return self._language_models[name]

    @property
    def scores(self) -> pd.DataFrame:
        """One row a score, with its 95% interval. `subset` is "all" for a headline figure.

        >>> build.scores.query("subset == 'all'")
        """
        if SCORES_STAGE not in self._stages:
            return SCORES.empty_table().to_pandas()
        return self.artifact(SCORES_STAGE).folder.read_table("scores.parquet").to_pandas()

    @cached_property
    def headlines(self) -> dict[Key, Headline]:
        """The scores whose subset is "all", each with its answers to single items."""
        scored = self.inputs(SCORES_STAGE) if SCORES_STAGE in self._stages else {}
        models = {stage: model for model, stage in scored.items()}
        data = self.artifact(BENCHMARKS_STAGE) if BENCHMARKS_STAGE in self._stages else None
        return {
            headline.key: headline
            for stage in self._stages
            if stage in models
            for headline in headlines(models[stage], self.artifact(stage), data)
        }

    def headline(self, model: str, benchmark: str, composition: str | None = None) -> Headline:
        """One of `headlines`. `composition` is needed only where the model has several."""
        keys = list(self.headlines)
        for field, name in ("model", model), ("benchmark", benchmark), ("composition", composition):
            known = {getattr(key, field) for key in keys}
            if name is None and len(known) == 1:
                break
            if name not in known:
                raise NotFoundError(
                    f"Build {self.id} has no such score for the {field} {name!r}. "
                    + suggest(str(name), filter(None, known))
                )
            keys = [key for key in keys if getattr(key, field) == name]
        return self.headlines[keys[0]]

    def predictions(
        self, model: str, benchmark: str, composition: str | None = None
    ) -> pd.DataFrame:
        """A benchmark's items, each with the model's `prediction`; missing where it has none.

        >>> build.predictions("svd", "wordsim353").nlargest(5, "prediction")
        """
        headline = self.headline(model, benchmark, composition)
        items = headline.items
        if "test" in items and "rating" not in items:
            items = items.assign(rating=items["test"].map(pd.Series).map(pd.Series.mean))
        return items.join(headline.answers, on="item")
