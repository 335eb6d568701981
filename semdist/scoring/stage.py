"""The stages that score a space or a composed table, and the one that joins all scores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from semdist.composition.composer import Composer
from semdist.composition.composers import composer_for
from semdist.composition.function import composition_of
from semdist.evaluation.benchmark import Benchmark, Result, benchmark_named
from semdist.evaluation.scores import SCORES, Score, predictions_name
from semdist.evaluation.supervised import ITEMS, OWN
from semdist.pipeline.cost import Cost, Sizes, scoring_seconds
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.stage import Stage
from semdist.registry.plugins import Version
from semdist.scoring.inferred import evaluate_inferring
from semdist.scoring.tokens import with_token_coverage
from semdist.spaces.space import Space, open_space
from semdist.store.artifact import Artifact, Json
from semdist.store.outline import BENCHMARKS_STAGE

T = TypeVar("T")

COMPOSED = "composed"
"""The key of a composed table's function in `ModelScores.fitted`."""
# Small benchmarks share a task, up to about this many items, since opening a space takes longer.
_TASK_ITEMS = 5000


class ModelScores(Stage):
    """A space's scores under each of `compositions`, or a composed table's under its own.

    fitted: for the compositions that were tuned or fitted, the stages that did it.
    examples: the stage with a network's task, on which it is scored too.
    """

    kind: ClassVar[str] = "scores"
    version: ClassVar[int] = 3

    space: str
    composed: str | None = None
    benchmarks: list[str]
    compositions: dict[str, Json] = Field(default_factory=dict)
    fitted: dict[str, str] = Field(default_factory=dict)
    examples: str | None = None

    def inputs(self) -> dict[str, str]:
        data = BENCHMARKS_STAGE if self.benchmarks else None
        others = {"data": data, "composed": self.composed, "examples": self.examples}
        fitted = {f"fitted.{name}": stage for name, stage in self.fitted.items()}
        return {"space": self.space, **{role: s for role, s in others.items() if s}, **fitted}

    def identity(self) -> Json:
        return {"benchmarks": self.benchmarks, "compositions": self.compositions}

    def versions(self) -> dict[str, Version]:
        """Those of the benchmarks, and of a composed table's function, come with the inputs."""
        found: dict[str, Version] = {}
        for model, parameters in self.compositions.items():
            found |= composition_of({"model": model, "parameters": parameters}).versions(model)
        return found

    def estimate(self, inputs: Sizes) -> Cost:
        runs = len(self.benchmarks) + len(self.compositions)
        return Cost(inputs["space"], runs * scoring_seconds(inputs["space"]), runs)

    def run(self, job: Job) -> Json:
        stated = {n: {"model": n, "parameters": p} for n, p in sorted(self.compositions.items())}
        if self.composed:
            stated = {COMPOSED: job.inputs["composed"].info["function"]}
        functions = [
            _Function(fit.info["function"], fit)
            if (fit := job.inputs.get(f"fitted.{name}"))
            else _Function(settings, None)
            for name, settings in stated.items()
        ]
        runs: list[_Run] = []
        task = _keep_items(job) if self.examples else None
        for name in (name for name in self.benchmarks if name != task):
            phrasal = name in job.inputs["data"].info["phrasal"]
            chosen = composers_to_score(
                benchmark_named(name), phrasal, functions, bool(self.composed)
            )
            runs += [(name, function) for function in chosen]
        sizes = [job.inputs["data"].info["items"][name] for name, _ in runs]
        groups = [runs[start:stop] for start, stop in pairwise(cut(sizes, _TASK_ITEMS))]
        groups += [[(task, functions[0])]] if task else []
        score = partial(_score_each, dict(job.inputs))
        rows = [row for rows in job.map("score", score, groups) for row in rows]
        lower = {m for name in self.benchmarks for m in benchmark_named(name).lower_is_better}
        directions = {row["metric"]: row["metric"] not in lower for row in rows}
        return {"scores": rows, "higher_is_better": directions}


def _keep_items(job: Job) -> str:
    """Copy the task's items, and return its name. A user's texts go where no export takes them."""
    examples = job.inputs["examples"]
    name, items = examples.info["task"], examples.folder.read_table(ITEMS)
    if name == OWN:
        job.out.write_table(ITEMS, items)
        items = items.select(["item", "label", "split"])
    job.out.write_table(f"{name}.parquet", items)
    return name


class _Function(NamedTuple):
    settings: Json
    fitted: Artifact | None


_Run = tuple[str, _Function | None]


def _score_each(inputs: dict[str, Artifact], task: Task, runs: list[_Run]) -> list[Json]:
    space = open_space(inputs["space"])
    return [row for run in runs for row in _score(inputs, task, space, run)]


def _score(inputs: dict[str, Artifact], task: Task, space: Space, run: _Run) -> list[Json]:
    name, function = run
    # Each batch of texts takes rows from most parts.
    space.matrix = replace(space.matrix, kept=bool(function))
    if "examples" in inputs and inputs["examples"].info["task"] == name:
        items = inputs["examples"].folder.read_table(ITEMS).to_pandas()
    else:
        items = inputs["data"].folder.read_table(f"{name}.parquet").to_pandas()
    composer, composition = None, None
    if function:
        composer = composer_for(space, composition_of(function.settings), function.fitted)
        composition = function.settings["model"]
    answers, scores = scored(benchmark_named(name), items, space, composer)
    write_answers(task, name, composition, items["item"].tolist(), answers)
    return [score_row(name, composition, score) for score in scores]


def composers_to_score(
    benchmark: Benchmark, phrasal: bool, functions: Sequence[T], is_table: bool
) -> list[T | None]:
    """The functions under which a model is scored on a benchmark. None is a space without any."""
    if not phrasal:
        return [None]
    return [None, *functions] if benchmark.also_uncomposed and not is_table else [*functions]


def scored(
    benchmark: Benchmark, items: pd.DataFrame, space: Space, composer: Composer | None
) -> Result:
    """One model's answers and scores, for the stage and for `semdist.evaluate` alike."""
    answers, scores = evaluate_inferring(benchmark, items, space, composer)
    # A word's context is nothing that a model could have been fitted for.
    if composer and composer.function.may_back_off and not benchmark.also_uncomposed:
        strict = benchmark.predict(items, space, composer.strict())
        scores.append(benchmark.score(items, strict)[0]._replace(subset="fitted"))
    if composer and not benchmark.also_uncomposed:
        scores = with_token_coverage(scores, benchmark, items, composer)
    return Result(answers, scores)


def write_answers(
    task: Task, name: str, composition: str | None, ids: list[str], answers: dict[str, np.ndarray]
) -> None:
    """Store a model's answers to the items of the benchmark `name`."""
    columns = {column: pa.array(values, from_pandas=True) for column, values in answers.items()}
    task.out.write_table(predictions_name(name, composition), pa.table({"item": ids, **columns}))


def score_row(name: str, composition: str | None, score: Score) -> Json:
    # JSON has no NaN.
    values = {k: v if v == v else None for k, v in score._asdict().items() if v is not None}
    return {"composition": composition, "benchmark": name, **values}


class AllScores(Stage):
    """All models' scores in one table. models: by a model's name, the stage that scored it."""

    kind: ClassVar[str] = "evaluation"
    version: ClassVar[int] = 2

    models: dict[str, str]

    def inputs(self) -> dict[str, str]:
        return self.models

    def identity(self) -> Json:
        return {"models": list(self.models)}

    def run(self, job: Job) -> Json:
        rows = [
            {"model": model, **row}
            for model in self.models
            for row in job.inputs[model].info["scores"]
        ]
        job.out.write_table("scores.parquet", pa.Table.from_pylist(rows, SCORES))
        return {}
