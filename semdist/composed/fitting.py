"""The stage that tunes and fits one composition function for one space."""

from collections.abc import Mapping
from typing import ClassVar

from semdist.composed.affixes import lists_derivations, store_affixes
from semdist.composed.observed import Observed
from semdist.composed.phrase_counts import PhraseCounts
from semdist.composed.tuning import tune, with_tuned
from semdist.composition.binary import Tuned
from semdist.composition.fitted.phrases import MAX_PHRASES, MIN_COUNT
from semdist.composition.function import Composition, composition_of
from semdist.corpus.training import SHARD_INPUTS
from semdist.errors import SemdistError
from semdist.evaluation.data import BenchmarkData
from semdist.pipeline.cost import Cost, Sizes, scoring_seconds
from semdist.pipeline.job import Job
from semdist.pipeline.stage import Stage
from semdist.registry.plugins import Version
from semdist.store.artifact import Json


class FunctionStage(Stage):
    """A stage that runs the composition function `model`. parameters: those that were stated."""

    model: str
    parameters: Json

    @property
    def function(self) -> Composition:
        return composition_of({"model": self.model, "parameters": self.parameters})

    def versions(self) -> dict[str, Version]:
        return self.function.versions(self.model)

    def described(self, function: Composition) -> Json:
        """For its statistics: the function as it was used, with any tuned parameters."""
        return {"function": {"model": self.model, "parameters": function.model_dump()}}


class Fit(FunctionStage):
    """The stage that tunes and fits a function. sources: by role, the stages it learns from."""

    kind: ClassVar[str] = "composition"

    sources: dict[str, str]

    def inputs(self) -> dict[str, str]:
        return self.sources

    def identity(self) -> Json:
        return {"model": self.model, "parameters": self.parameters}

    def estimate(self, inputs: Sizes) -> Cost:
        space = inputs["space"]
        return Cost(space, 3 * scoring_seconds(space) if "data" in inputs else 0)

    def run(self, job: Job) -> Json:
        function, info = self.function, store_affixes(job)
        if isinstance(function, Tuned) and function.tunable and "data" in job.inputs:
            info["tuned"] = tune(job, function)
            function = with_tuned(function, info["tuned"])
        return function.fit(job, info) | self.described(function)


def fit_stage(stem: str) -> str:
    """The name of the stage that tunes, fits or trains for the table or score `stem`."""
    return f"{stem}.fit"


def fitting_stages(
    stem: str,
    model: str,
    function: Composition,
    space: str,
    models: Mapping[str, Mapping[str, str]],
    data: tuple[str, BenchmarkData] | None,
) -> dict[str, Stage]:
    """`fit_stage(stem)`, after the stages only it needs; none if there is nothing to learn.

    space: the name of a stage. models: each stage's inputs. data: the benchmarks' stage, named.
    """
    if function.reads == "examples":
        raise SemdistError(
            f"{model} is trained on labelled texts. Give it a [composed] table with a `task`: "
            '"sst", "sick" or the path of your own file.'
        )
    stages: dict[str, Stage] = {}
    sources = {}
    phrasal = data[1].phrasal if data else ()
    if data and phrasal and (function.tunable or any(map(lists_derivations, phrasal))):
        sources["data"], stages[data[0]] = data
    if function.reads == "sentences":
        sources |= SHARD_INPUTS
    elif function.reads == "space":
        sources["space"] = space
    elif function.reads:
        settings = function.model_dump()
        phrases, observed = f"{stem}.phrases", f"{stem}.observed"
        stages[phrases] = PhraseCounts(min_count=settings.get("min_count", MIN_COUNT))
        if function.reads == "uses":
            sources |= {"phrases": phrases, "vocabulary": "vocabulary"}
        else:
            sources["observed"] = observed
            stages[observed] = Observed(
                space=space,
                phrases=phrases,
                counts=models[space].get("counts"),
                max_phrases=settings.get("max_phrases", MAX_PHRASES),
            )
    if not sources:
        return {}
    fit = Fit(model=model, parameters=function.stated(), sources={"space": space, **sources})
    return {**stages, fit_stage(stem): fit}
