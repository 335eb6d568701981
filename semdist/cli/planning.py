"""`semdist plan`: what a build would do, and what that would take."""

import math
from pathlib import Path
from typing import Any

from semdist.builds.forecast import Forecast, nightly_bytes
from semdist.builds.graph import build_graph
from semdist.builds.planner import Planner
from semdist.cli.output import print_table, report_skipped
from semdist.cluster.options import ClusterOptions
from semdist.evaluation.data import BenchmarkData
from semdist.pipeline.cost import Capacity, amount, duration, peak_memory, rounded
from semdist.recipe import load_recipe
from semdist.store.outline import BENCHMARKS_STAGE
from semdist.store.prune import Retention


def show(path: Path, reference: str | None = None, full: bool = False, **flags: Any) -> None:
    recipe = load_recipe(path)
    given = (recipe.cluster if recipe.cluster.is_local else ClusterOptions()).overridden(**flags)
    planner = Planner(build_graph(recipe, download=False, reference=reference, full=full))
    rows = [
        (step.name, "reuse" if step.artifact else "build", step.reason) for step in planner.steps
    ]
    print_table(["stage", "action", "why"], rows)
    if followed := planner.graph.reference.build:
        print(f"The reference is build {followed}.")
    elif recipe.nightly.update and not reference and (current := planner.graph.history.current()):
        print(f"This recipe has not run nightly. To plan its first night: --reference {current}")
    report_skipped(planner.graph.sources["skipped"], most=None)
    if isinstance(data := planner.graph.stages.get(BENCHMARKS_STAGE), BenchmarkData):
        for name, roles in data.taken.items():
            print(f"{name}: {'; '.join(f'{r} = {_some(names)}' for r, names in roles.items())}")
    estimate = planner.forecast(_assumed(recipe.cluster, given)) if planner.pending else None
    _print_growth(nightly_bytes(planner.steps, estimate), recipe.retention)
    if estimate:
        _print_costs(estimate)
        for warning in estimate.check():
            print(warning)


def _print_growth(added: float, rule: Retention | None) -> None:
    print(f"A night with new text adds an estimated {amount(added)}, besides that text.")
    if rule:
        kept = max(rule.keep, math.ceil(rule.days) + 1)
        print(f"At one a day, [retention] keeps {kept} such builds: {amount(kept * added)}.")
    else:
        print("No night prunes old builds, since the recipe has no [retention] table.")


def _some(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", names[-1]])


def _assumed(cluster: ClusterOptions, given: ClusterOptions) -> Capacity:
    """A remote cluster is not asked what it has, so the flags may say it."""
    from semdist.cluster.client import capacity

    if cluster.is_local:
        return capacity(given)
    return Capacity(
        capacity(given if given.workers else cluster).cores, given.memory_bytes or math.inf
    )


def _print_costs(estimate: Forecast) -> None:
    """As on the command line, a worker is a core with its share of the memory."""
    cores, _, threads = estimate.capacity
    rows = [
        (
            name,
            duration(cost.duration(cores)) if cost.seconds else None,
            amount(peak_memory([cost], estimate.capacity) / threads),
            amount(cost.stored),
            amount(cost.scratch),
        )
        for name, cost in estimate.costs.items()
        if cost.seconds or cost.stored
    ]
    print()
    if rows:
        print_table(["estimate", "time", "memory", "stored", "scratch"], rows)
    print(
        f"Estimated for {rounded(round(estimate.words))} words on {cores} "
        f"worker{'s' * (cores > 1)}: time {duration(estimate.seconds)}, memory "
        f"{amount(estimate.peak_memory / threads)} a worker, disk {amount(estimate.disk)}."
    )
