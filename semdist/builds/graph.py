"""A recipe as a graph of stages."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from semdist.builds.reference import Reference, choose_reference
from semdist.corpus.ingest.earlier import Earlier
from semdist.corpus.ingest.stage import Corpus
from semdist.corpus.sources.hashes import HashCache
from semdist.errors import DamagedError, SemdistError
from semdist.language.config import with_language_stages
from semdist.language.model import predictions_stage
from semdist.neural.encoders.stage import StoredEncoder
from semdist.pipeline.stage import Stage
from semdist.recipe import Recipe
from semdist.registry import COMPOSITIONS, LANGUAGE_MODELS, SPACES
from semdist.scoring.config import default_score_stages
from semdist.store.artifact import Json
from semdist.store.history import History
from semdist.store.lease import Lease
from semdist.store.outline import BENCHMARKS_STAGE, SCORES_STAGE, SECTIONS, Outline, stage_entries
from semdist.store.store import Store


@dataclass(frozen=True)
class Graph:
    """The stages of one build, with the store and the recipe's history that they go into.

    stages: by name, each after its inputs.
    recipe, sources: the resolved recipe and the corpus's files, for the build's record.
    base: the recipe's folder.
    stored: the entries of stages that are taken as they are from an earlier build.
    hashes: those of the files that were read to make this graph.
    reference: the earlier build that it follows.
    """

    store: Store
    history: History
    stages: dict[str, Stage]
    recipe: Json
    sources: Json
    base: Path
    stored: list[Json] = field(default_factory=list)
    hashes: HashCache | None = None
    reference: Reference = field(default_factory=Reference)

    @property
    def corpus(self) -> Corpus:
        """A graph that only scores stored models has none."""
        corpus = self.stages["corpus"]
        assert isinstance(corpus, Corpus)
        return corpus

    def table_of(self, name: str) -> str:
        """A stage's name in messages. A training goes by the table that is made from it."""
        return self._tables_of_trainings.get(name, name)

    @cached_property
    def _tables_of_trainings(self) -> dict[str, str]:
        """By each training's stage, the first table that reads it."""
        inputs = ((name, stage.inputs()) for name, stage in reversed(self.stages.items()))
        return {roles["trained"]: name for name, roles in inputs if "trained" in roles}

    def held_by(self, lease: Lease) -> "Graph":
        """This graph for a run, whose artifacts pruning then spares."""
        reference = self.reference.refreshed(self.history)
        return replace(self, store=self.store.held_by(lease), reference=reference)

    def prepare(self) -> None:
        """Make the store, and keep the files' hashes. Planning alone writes nothing."""
        self.store.create()
        if self.hashes:
            self.hashes.save()


def build_graph(
    recipe: Recipe,
    download: bool = True,
    *,
    reference: str | None = None,
    full: bool = False,
    nightly: bool = False,
) -> Graph:
    """Every stage of a recipe. This hashes the corpus files that are new or changed.

    download: whether to fetch the recipe's `wikipedia` dump. If not, the graph is only for a plan.
    reference: the id or pin of the build to follow, or "none". By default that is the current
    build if this is for a `nightly` run, or if the recipe has had one.
    full: whether to train in full even under `[nightly] update`.
    """
    store = Store.at(recipe.store)
    history = store.history(recipe.name)
    followed = choose_reference(history, recipe.nightly, reference, full, nightly)
    hashes = HashCache(store.root / "cache" / "hashes" / recipe.name)
    not_corpus = [*store.folders(), str(recipe.path)]
    if recipe.evaluation:
        not_corpus += recipe.evaluation.locations()

    def hash_model_file(url: str) -> str:
        not_corpus.append(url)
        return hashes.sha256(url)

    models: dict[str, Stage] = {
        **{f"counts.{name}": table for name, table in recipe.counts.items()},
        **{
            name: stage
            for table, space in recipe.spaces.items()
            for name, stage in space.with_files(hash_model_file).stages(f"spaces.{table}").items()
        },
    }
    spaces = {name: stage.inputs() for name, stage in models.items()}
    data = recipe.evaluation.tuning_data() if recipe.evaluation and recipe.composed else None
    for name, (table, function) in recipe.composed.items():
        not_corpus += table.locations(recipe.path.parent, data.folder if data else None)
        models |= table.stages(name, function, recipe.path.parent, spaces, data)
    for name, stage in models.items():
        if isinstance(stage, StoredEncoder):
            models[name] = stage = stage.located(recipe.path.parent, hashes)
            not_corpus += filter(None, [stage.found.get("folder")])
    models = with_language_stages(models, recipe.language_models)
    outline = Outline(recipe.resolved(), {name: stage.inputs() for name, stage in models.items()})
    scores = (
        recipe.evaluation.stages(outline) if recipe.evaluation else default_score_stages(outline)
    )
    # Last, since hashing is slow and a mistake elsewhere should not wait for it.
    earlier = current_sources(history), _current_corpus(store, history)
    corpus, sources = recipe.corpus.stages(store, hashes, not_corpus, download, *earlier, nightly)
    stages = {**corpus, "vocabulary": recipe.vocabulary, **models, **scores}
    base = recipe.path.parent
    return Graph(store, history, stages, recipe.resolved(), sources, base, [], hashes, followed)


def current_sources(history: History) -> Json:
    """The record of the current build's files. Empty if it is damaged, since a build mends it."""
    with suppress(DamagedError):
        if current := history.current():
            return history.sources(current)
    return {}


def _current_corpus(store: Store, history: History) -> Earlier:
    with suppress(DamagedError):
        if (current := history.current()) and current in history.builds():
            return Earlier(store.load(stage_entries(history.record(current))["corpus"]))
    return Earlier()


def evaluation_graph(recipe: Recipe) -> Graph:
    """The current build's models under the recipe's `[evaluation]`. No corpus file is read."""
    if recipe.evaluation is None:
        raise SemdistError(
            f"{recipe.path} has no [evaluation] table, so there is nothing to score."
        )
    store = Store.at(recipe.store)
    history = store.history(recipe.name)
    if (current := history.current()) is None:
        raise SemdistError(
            f"The recipe '{recipe.name}' has no build in {recipe.store} to score. "
            "Run `semdist build` first."
        )
    record = history.record(current)
    outline = Outline.of(record)
    models = [stage for section in SECTIONS for stage in outline.tables(section).values()]
    predictions = map(predictions_stage, outline.tables("language_models").values())
    scoring = outline.upstream([SCORES_STAGE, BENCHMARKS_STAGE])
    scoring -= outline.upstream(["vocabulary", *models, *predictions])
    stored = [entry for entry in record["stages"] if entry["name"] not in scoring]
    families = {"spaces": SPACES, "composed": COMPOSITIONS, "language_models": LANGUAGE_MODELS}
    tables = {stage: families[s] for s in families for stage in outline.tables(s).values()}
    for entry in (entry for entry in stored if entry["name"] in tables):
        # Scoring runs a model's code, and the scores are kept under the stored model's digest.
        if changed := tables[entry["name"]].changed(store.load(entry).settings):
            raise SemdistError(
                f"[{entry['name']}] was built with another version of {changed[0]}, so it cannot "
                "be scored as it is stored. Run `semdist build`, which remakes and scores it."
            )
    stages = recipe.evaluation.stages(outline)
    resolved = {**record["recipe"], "evaluation": recipe.resolved()["evaluation"]}
    reference = Reference(current if record.get("reference") else None)
    sources, base = history.sources(current), recipe.path.parent
    return Graph(store, history, stages, resolved, sources, base, stored, reference=reference)
