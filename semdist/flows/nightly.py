"""The `nightly` flow."""

import logging
import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from numpy.linalg import LinAlgError
from prefect import flow, get_client, get_run_logger, runtime, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NONE
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.states import Cancelled, Completed, Failed

from semdist.builds.decision import Decision, apply_retention, decide, night_summary
from semdist.builds.graph import build_graph
from semdist.builds.notes import alignment_notes, training_notes, waiting_notes
from semdist.builds.publish import record, writing
from semdist.builds.reporting import failures
from semdist.builds.reporting.failures import Held, NightFailed
from semdist.builds.reporting.notices import warn_of_unusable_urls
from semdist.builds.request import FROM_COMMAND, Request
from semdist.errors import BusyError, SemdistError, UnreadableError
from semdist.files.secrets import redact
from semdist.flows.stages import run_stages
from semdist.query import markdown
from semdist.query.build import Build
from semdist.recipe import Recipe, load_recipe
from semdist.store.artifact import Json
from semdist.store.store import Store


def slug(name: str) -> str:
    """A name in the characters that Prefect allows in a key."""
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def _run_name() -> str:
    recipe = Path(runtime.flow_run.parameters["recipe"]).stem
    return f"{recipe} {runtime.flow_run.scheduled_start_time:%Y-%m-%d %H:%M} UTC"


def _report_crash(flow: Any, flow_run: Any, state: Any) -> None:
    """Prefect calls this in the run's process or, if that was killed, in its parent."""
    if not FROM_COMMAND.get():
        crash = SemdistError(f"The run crashed. {state.message}")
        failures.report_failure(Path(flow_run.parameters["recipe"]), crash)


@flow(
    name="semdist-nightly",
    flow_run_name=_run_name,
    persist_result=False,
    on_crashed=[_report_crash],
)
def nightly(
    recipe: str,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
    full: bool = False,
) -> Any:
    """Build what changed, and make it current if the gate passes. A held build fails the run."""
    logger = get_run_logger()
    # A command reports its night itself.
    report = failures.report if not FROM_COMMAND.get() else lambda *_: None
    flags = {"workers": workers, "memory": memory, "scheduler": scheduler}
    try:
        with failures.reported_if_overdue(Path(recipe)):
            _skip_missed_runs()
            message, result = _night(recipe, full, **flags)
    except Exception as error:
        if isinstance(error, BusyError) and runtime.deployment.id:
            # A work pool starts every missed night at once, and one of them is enough.
            return Cancelled(name="Skipped", message=str(error))
        failure = NightFailed.of(error)
        logger.error("%s", failure)
        report(Path(recipe), str(failure), failure.result)
        return Failed(name=failure.status.title(), message=str(failure), data=failure)
    held = result["status"] == "held"
    logger.log(logging.WARNING if held or _warnings(result) else logging.INFO, "%s", message)
    report(Path(recipe), message, result)
    if held:
        return Failed(message=message, data=Held(message, result))
    return Completed(name="Stale" if result["stale"] else "Completed", message=message, data=result)


def _night(recipe: str, full: bool, **flags: Any) -> tuple[str, Json]:
    """Returns the night's message and its summary."""
    if not (request := FROM_COMMAND.get()):
        warn_of_unusable_urls()
        request = Request(load_recipe(recipe), partial(build_graph, full=full, nightly=True))
        # Also before building, or a disk that old builds have filled would stay full.
        _prune(request.recipe)
    loaded = request.recipe
    options = loaded.cluster.overridden(**flags)
    with writing(loaded, nightly=True) as lease:
        if lease.killed:
            failures.announce(loaded.name, "failed", *lease.killed["reasons"])
        try:
            graph = request.graph.held_by(lease)
            outcomes = run_stages(graph, options, lease)
        except UnreadableError as error:
            return _held_unread(error, lease.history.current())
        build = record(graph, outcomes)

        @task(name="gate", task_run_name="gate", cache_policy=NONE, persist_result=False)
        def gate() -> Decision:
            decision = decide(loaded, lease, build)
            for note in decision.verdict.notes:
                get_run_logger().info("%s", note)
            return decision

        decision = gate()
    result = night_summary(graph, outcomes, decision)
    message = "\n".join([decision.explain(loaded), *training_notes(result), *_warnings(result)])
    for failure, finish in [
        ("The report could not be published", partial(_publish_report, loaded, decision, message)),
        ("Old builds could not be pruned", partial(_prune, loaded)),
    ]:
        try:
            finish()
        except Exception as error:
            # The run must still end with the gate's verdict.
            get_run_logger().warning("%s: %s", failure, NightFailed.of(error))
    return message, result


def _warnings(result: Json) -> list[str]:
    return [*result.get("stale", ()), *alignment_notes(result), *waiting_notes(result)]


def _held_unread(error: UnreadableError, current: str | None) -> tuple[str, Json]:
    """End a night that has no build to judge, as the gate ends one that it holds."""
    stays = f"build {current} stays current" if current else "no build is current"
    message = f"The night is held, since its corpus cannot be read, and {stays}:\n{error}"
    reasons = [redact(str(UnreadableError([reason]))) for reason in error.reasons]
    return redact(message), failures.unbuilt("held", reasons)


def _prune(recipe: Recipe) -> None:
    pruned = apply_retention(recipe)
    if pruned.builds or pruned.bytes:
        freed = pruned.bytes / 1e6
        get_run_logger().info("Pruned %d builds, and freed %.1f MB.", len(pruned.builds), freed)


def _publish_report(recipe: Recipe, decision: Decision, message: str) -> None:
    parts = [f"# Build {decision.build}: {decision.status}"]
    parts += map(markdown.escape, message.splitlines())
    parts += map(markdown.escape, decision.verdict.notes)
    if decision.against and decision.status != "unchanged":
        store = Store.at(recipe.store, cached=True)
        history = store.history(recipe.name)
        new, old = (Build(store, history, build) for build in (decision.build, decision.against))
        try:
            parts.append(new.compare(old).to_markdown())
        except (SemdistError, LinAlgError) as error:
            parts.append(f"The builds cannot be compared: {markdown.escape(error)}")
    create_markdown_artifact(
        "\n\n".join(parts),
        key=slug(f"semdist {recipe.name}"),
        description=f"What changed in {markdown.escape(recipe.name)}: {decision.status}",
    )


def _skip_missed_runs() -> None:
    """Cancel this deployment's other overdue scheduled runs, which would all build the same."""
    if not runtime.deployment.id:
        return
    overdue = FlowRunFilter.model_validate(
        {
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
            "tags": {"all_": ["auto-scheduled"]},
        }
    )
    deployment = DeploymentFilter.model_validate({"id": {"any_": [runtime.deployment.id]}})
    skipped: Any = Cancelled(name="Skipped", message=f"'{runtime.flow_run.name}' caught up for it.")
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(flow_run_filter=overdue, deployment_filter=deployment):
            for run in runs:
                client.set_flow_run_state(run.id, skipped, force=True)
            get_run_logger().info("Catching up for %d missed runs.", len(runs))
