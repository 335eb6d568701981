"""The stage that scores a language model: its perplexity, and the benchmarks that it can answer."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from semdist.evaluation.benchmark import benchmark_named, item_ids
from semdist.evaluation.metrics import interval
from semdist.evaluation.perplexity import HELD_OUT, METRIC, Perplexity
from semdist.evaluation.scores import Score
from semdist.language.model import open_predictor, predictions_stage, probabilities_name
from semdist.language.sentences import HELD_OUT_TEXT, ROLES, Words, piece_name
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.scoring.stage import score_row, write_answers
from semdist.store.artifact import Artifact, Json
from semdist.store.outline import BENCHMARKS_STAGE
from semdist.vectors.frequencies import token_counts


class LanguageScores(Stage):
    """A language model's scores, and the items of the benchmark HELD_OUT: the test sentences."""

    kind: ClassVar[str] = "language_scores"
    version: ClassVar[int] = 2

    model: str
    benchmarks: list[str]

    @classmethod
    def of(cls, benchmarks: Sequence[str], model: str) -> Self:
        """What scores the stage `model` on those `benchmarks` that are for language models."""
        usable = [name for name in benchmarks if hasattr(benchmark_named(name), "complete")]
        return cls(model=model, benchmarks=usable)

    def inputs(self) -> dict[str, str]:
        data = {"data": BENCHMARKS_STAGE, "vocabulary": "vocabulary"} if self.benchmarks else {}
        predictions = predictions_stage(self.model)
        return {"model": self.model, "predictions": predictions, "text": HELD_OUT_TEXT, **data}

    def run(self, job: Job) -> Json:
        inputs = dict(job.inputs)
        roles = [role for role in reversed(ROLES) if inputs["text"].info[role]]
        measured = job.map("perplexity", partial(_perplexity, inputs), roles)
        rows = [row for row, _ in measured]
        for name in self.benchmarks:
            size = inputs["data"].info["items"][name]
            step = benchmark_named(name).task_items or size
            firsts = range(0, size, step)
            job.map(f"complete {name}", partial(_complete, inputs, name, step), firsts)
            rows += job.call(f"score {name}", partial(_score, inputs["data"], name), len(firsts))
        return {
            "scores": rows,
            "vocabulary": len(Words(inputs["model"].folder)),
            "higher_is_better": {row["metric"]: row["metric"] != METRIC for row in rows},
            "held_out": {role: sizes for role, (_, sizes) in zip(roles, measured, strict=True)},
        }


def _perplexity(inputs: dict[str, Artifact], task: Task, role: str) -> tuple[Json, Json]:
    """Returns the score, and how many words, sentences and unknown words it is over."""
    words, unknown = Words(inputs["model"].folder), 0
    hashes, tables, bits = [], [], []
    for piece in range(len(inputs["text"].info[role])):
        table = inputs["text"].folder.read_table(piece_name(role, piece))
        sentences = table["tokens"]
        text = words.text(sentences)
        chances = inputs["predictions"].folder.read_array(probabilities_name(role, piece))
        spelled = (" ".join(tokens).encode() for tokens in sentences.to_pylist())
        hashes += [hashlib.sha256(sentence).hexdigest()[:16] for sentence in spelled]
        tables.append(table.set_column(0, "tokens", [np.diff(text.bounds)]))
        bits.append(np.add.reduceat(-np.log2(chances), text.bounds[:-1]))
        unknown += int((text.ids == words.unknown).sum())
    items = pa.concat_tables(tables).add_column(0, "item", [item_ids(hashes)])
    if role == "test":
        task.out.write_table(f"{HELD_OUT}.parquet", items)
        answers = {"prediction": np.concatenate(bits)}
        write_answers(task, HELD_OUT, None, items["item"].to_pylist(), answers)
    total = sum(inputs["text"].info[role])
    estimate = interval(Perplexity().draws(items.to_pandas(), np.concatenate(bits)))
    score = Score("all" if role == "test" else role, METRIC, *estimate, 1 - unknown / total)
    sizes = {"words": total, "sentences": len(items), "unknown": unknown}
    return score_row(HELD_OUT, None, score), sizes


def _complete(inputs: dict[str, Artifact], name: str, step: int, task: Task, first: int) -> None:
    benchmark: Any = benchmark_named(name)
    items = inputs["data"].folder.read_table(f"{name}.parquet")[first : first + step]
    model, count = open_predictor(inputs["model"]), partial(token_counts, inputs["vocabulary"])
    credits = benchmark.complete(items.to_pandas(), model, count)
    task.scratch.write_array(f"{name}-{task.index}.npy", credits)


def _score(data: Artifact, name: str, task: Task, parts: int) -> list[Json]:
    items = data.folder.read_table(f"{name}.parquet").to_pandas()
    credits = np.concatenate([task.scratch.read_array(f"{name}-{n}.npy") for n in range(parts)])
    write_answers(task, name, None, items["item"].tolist(), {"prediction": credits})
    return [score_row(name, None, score) for score in benchmark_named(name).score(items, credits)]
