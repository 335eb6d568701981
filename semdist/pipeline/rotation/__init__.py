"""Block rotation on a cluster: the rounds in which workers train one `Trainer`.

Each round groups the blocks anew, for the workers that are there, and is one task on each of them.
Row blocks stay in their task, and column blocks travel straight from one task to the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, pairwise
from typing import Any

from semdist.pipeline.executor import Call
from semdist.pipeline.job import Job, background_remover, describe
from semdist.pipeline.placement import Demand, Placement, placing
from semdist.pipeline.rotation import pace
from semdist.pipeline.rotation.sweeps import train_round
from semdist.pipeline.trainer import Trainer
from semdist.store.artifact import Json
from semdist.store.folder import Folder


def rotate(job: Job, trainer: Trainer[Any, Any], rounds: Sequence[Sequence[Any]]) -> list[Json]:
    """Train, from the last durable checkpoint if an earlier run was killed.

    rounds: for each, the items that `prepare` is called on. The final checkpoint must be durable.
    Returns, for each round, the results of `prepare` and `save`, as "prepared" and "saved".
    """
    job.releases_gil = True
    ends = [round + 1 for round in range(len(rounds)) if trainer.is_durable(round)]
    # The rounds up to each durable checkpoint leave one receipt.
    spans = {f"round-{end - 1}": range(start, end) for start, end in pairwise([0, *ends])}
    left = [round for receipt, span in spans.items() if not job.is_done(receipt) for round in span]
    steps = [trainer.sweeps(round) * trainer.partitions for round in range(len(rounds))]
    job.progress.begin("train", sum(steps), sum(steps) - sum(steps[round] for round in left))
    results: list[Json] = []

    @cache
    def prepared(round: int) -> list[Any]:
        return _prepare(job, trainer, round, rounds[round], remove) if round in left else []

    def run(span: range) -> list[Json]:
        done: list[Json] = []
        for round in span:
            result, resumed = {"prepared": prepared(round)}, trainer.after(results + done)
            plan = partial(_tasks, resumed, round, place)
            with pace.following(trainer.reports(round), job.progress, steps[round]):
                saved = job.run_gang("train", plan, meanwhile=partial(prepared, round + 1))
            done.append(result | {"saved": list(chain(*saved))})
            if round != span[-1]:
                remove(trainer.round_data(round))
                if round != span[0]:
                    remove(resumed.checkpoint(round - 1))
                job.progress.note(trainer.review(results + done))
        return done

    with background_remover() as remove, placing(job.executor, trainer.partitions) as place:
        for receipt, span in spans.items():
            results += job.once(receipt, partial(run, span))
            for round in span:
                remove(trainer.scratch / f"round-data-{round}")
                remove(trainer.scratch / f"round-{round - 1}")
            job.progress.note(trainer.review(results))
    return results


def _tasks(
    trainer: Trainer[Any, Any], round: int, place: Callable[[Demand], Placement]
) -> list[Call]:
    """A round's tasks, one for each of the workers that it is placed on now."""
    workers, spills = place(trainer.demand(round))
    placed = replace(trainer, groups=(*trainer.groups, len(workers)), spills=spills)
    members = list(dict.fromkeys(workers))
    train = partial(train_round, placed, round, [members.index(worker) for worker in workers])
    return [Call(train, f"round {round}", worker) for worker in members]


def _prepare(
    job: Job,
    trainer: Trainer[Any, Any],
    round: int,
    items: Sequence[Any],
    remove: Callable[[Folder], None],
) -> list[Any]:
    """Make a round's data, and merge its files if they are many. Returns `prepare`'s results."""

    def run(step: str, tasks: Sequence[tuple[Callable[[], Any], Any]]) -> list[Any]:
        calls = [Call(task, f"round {round}, on {describe(item)}") for task, item in tasks]
        return job.gather(job.submit_all(step, calls, low_priority=True))

    prepare = partial(trainer.prepare, round)
    results = run("prepare", [(partial(prepare, i, item), item) for i, item in enumerate(items)])
    if items and (data := trainer.data(round)) and data.merges:
        run("merge", [(partial(data.merge, item), item) for item in data.merges])
        remove(data.unmerged)
    return results
