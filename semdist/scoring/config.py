"""The `[evaluation]` table, and the choice of the stages that score a build's models."""

from collections.abc import Mapping
from functools import partial

from pydantic import Field, ValidationInfo, field_validator

from semdist.composed.affixes import lists_derivations
from semdist.composed.fitting import fit_stage, fitting_stages
from semdist.composition.function import composition_model
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import benchmark_named
from semdist.evaluation.custom.files import ActivationsFile, OwnFile, PairsFile, located
from semdist.evaluation.data import BenchmarkData, folder_name, is_file, name_of
from semdist.evaluation.supervised import OWN, needs_network
from semdist.pipeline.stage import Stage
from semdist.scoring.language import LanguageScores
from semdist.scoring.stage import COMPOSED, AllScores, ModelScores
from semdist.settings import Location, Settings
from semdist.store.outline import BENCHMARKS_STAGE, SCORES_STAGE, Outline


class EvaluationTable(Settings):
    benchmarks: list[str | PairsFile] = Field(
        ["wordsim353", "simlex999", "men", "google-analogy", "ml2010"], min_length=1
    )
    """Each space is scored on all of them, and each composed table on those of phrases.

    A path, such as "ratings/pairs.csv", is a file of your own rated pairs. To name its columns,
    write `{ path = "pairs.txt", first = "{adjective} {noun}", second = 3, rating = "score" }`.
    It may also have `metric = "pearson"`, and `by`, a column whose values get a score each.
    """
    activations: list[Location | ActivationsFile] = Field(default_factory=list)
    """Your own tables of brain activity for adjective-noun phrases, to score each space on.

    Each is a path, or names its columns too: `{ path = "scans.csv", activity = "IFG:STG" }`.
    """
    compositions: list[str] = Field(["additive", "multiplicative", "dilation"])
    """The functions with which each space is scored on phrases."""
    data: Location | None = None
    """A folder with a subfolder for each benchmark. Without it, they are downloaded once."""
    spelling: dict[str, str] = Field(default_factory=dict)
    """Words to replace in the rated pairs, such as { centre = "center" }."""

    @field_validator("benchmarks", "activations")
    @classmethod
    def _from_recipe(
        cls, entries: list[str | OwnFile], info: ValidationInfo
    ) -> list[str | OwnFile]:
        return [located(e, info.context) if is_file(e) else e for e in entries]

    def locations(self) -> list[str]:
        """The files and folders of benchmarks, which are no part of a corpus around them."""
        published = [name_of(e) for e in self.benchmarks if self.data and not is_file(e)]
        files = [*filter(is_file, self.benchmarks), *self.activations]
        folders = [f"{self.data}/{folder_name(name)}" for name in published]
        return [*(OwnFile.of(file).path for file in files), *folders]

    @property
    def _general(self) -> list[str | PairsFile]:
        return [entry for entry in self.benchmarks if not needs_network(name_of(entry))]

    def tuning_data(self) -> BenchmarkData:
        """The benchmarks of phrases alone, so that a change to the others tunes nothing anew."""
        phrasal = BenchmarkData.of(self._general, self.data).phrasal
        entries = [entry for entry in self.benchmarks if name_of(entry) in phrasal]
        return BenchmarkData.of(entries, self.data, self.spelling)

    def stages(self, models: Outline) -> dict[str, Stage]:
        """The stages that score a build's models."""
        tasks = filter(None, (table.get("task") for table in models.recipe["composed"].values()))
        trained_for = {OWN if isinstance(task, dict) or is_file(task) else task for task in tasks}
        for name in filter(needs_network, map(name_of, self.benchmarks)):
            if name not in trained_for:
                raise SemdistError(
                    f"[evaluation] benchmarks: only a network that was trained for {name} can "
                    'answer it. Add a [composed] table with a `task`, and model = "tree_lstm".'
                )
        data = BenchmarkData.of(self._general, self.data, self.spelling, self.activations)
        names, phrasal = list(data.hashes), data.phrasal
        for_vectors = [name for name in names if benchmark_named(name).scores_vectors]
        for name in names:
            if name not in for_vectors and not models.tables("language_models"):
                raise SemdistError(
                    f"[evaluation] benchmarks: only a language model can answer {name}. Add "
                    '[language_models.trigram] with model = "ngram".'
                )
        stages: dict[str, Stage] = {BENCHMARKS_STAGE: data}
        functions = {
            name: composition_model(name, "[evaluation] compositions").parse(
                {},
                f"[evaluation] compositions takes no parameters, so give {name} a [composed] table",
            )
            for name in self.compositions
        }
        tuning, scored = ("evaluation.tuning", self.tuning_data()), {}
        for table, space in models.tables("spaces").items() if for_vectors else ():
            compositions, fitted = {}, {}
            for name, function in functions.items() if phrasal else ():
                stem = f"evaluation.{space}.{name}"
                stages |= fitting_stages(stem, name, function, space, models.inputs, tuning)
                compositions[name] = function.stated()
                if fit_stage(stem) in stages:
                    fitted[name] = fit_stage(stem)
            scored[table] = f"evaluation.{space}"
            stages[scored[table]] = ModelScores(
                space=space, benchmarks=for_vectors, compositions=compositions, fitted=fitted
            )
        return _with_tables(models, stages, scored, names, phrasal)


def default_score_stages(models: Outline) -> dict[str, Stage]:
    """Without `[evaluation]`: language models on the held-out text, and networks on their task."""
    return _with_tables(models, {}, {}, [], [])


def _with_tables(
    models: Outline,
    stages: dict[str, Stage],
    scored: dict[str, str],
    benchmarks: list[str],
    phrasal: list[str],
) -> dict[str, Stage]:
    """`stages`, then those that score composed tables and language models, and one that joins all.

    scored: by the name of each space, the one among `stages` that scores it.
    """
    stages, scored = dict(stages), dict(scored)
    for section, scorer in (
        ("composed", partial(_composed_scores, models.inputs, phrasal)),
        ("language_models", partial(LanguageScores.of, benchmarks)),
    ):
        for table, model in models.tables(section).items():
            if stage := scorer(model):
                scored[table] = f"evaluation.{model}"
                stages[scored[table]] = stage
    return {**stages, SCORES_STAGE: AllScores(models=scored)} if stages else {}


def _composed_scores(
    models: Mapping[str, Mapping[str, str]], phrasal: list[str], model: str
) -> ModelScores | None:
    """What scores the composed table's stage `model`, if it has anything to be scored on."""
    inputs = models[model]
    fitted = {COMPOSED: inputs["fitted"]} if "fitted" in inputs else {}
    examples = fitted and models[inputs["fitted"]].get("examples")
    if examples or not inputs["space"].startswith("spaces."):
        # A network or an encoder takes words, and no made-up vector for a context or an affix.
        phrasal = [
            name
            for name in phrasal
            if not (benchmark_named(name).also_uncomposed or lists_derivations(name))
        ]
    if not (phrasal or examples):
        return None
    return ModelScores(
        space=inputs["space"],
        composed=model,
        benchmarks=phrasal,
        fitted=fitted,
        examples=examples or None,
    )
