"""A graph of stages as Prefect tasks that share one Dask cluster."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NONE
from prefect.futures import PrefectFuture, wait
from prefect.task_runners import ThreadPoolTaskRunner

from semdist.builds.graph import Graph
from semdist.builds.plan import Step
from semdist.builds.planner import Planner
from semdist.builds.progress import Display
from semdist.builds.run import Outcome
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.cluster.worker import PROBE, Needs
from semdist.corpus.ingest.stage import Corpus
from semdist.errors import SemdistError
from semdist.files.secrets import redact
from semdist.flows.logs import StageFailed, hide_expected_tracebacks
from semdist.store.lease import Lease

# On import, since Prefect logs how a deployed flow ended after the flow has returned.
hide_expected_tracebacks()


def run_stages(
    graph: Graph,
    options: ClusterOptions,
    lease: Lease,
    connect: Callable[..., Any] = connect,
    meanwhile: Callable[[], None] | None = None,
) -> list[Outcome]:
    """Run what is not stored yet, each stage as soon as its inputs are finished.

    The first failure stops the other stages, and is raised. connect, meanwhile: as in `Request`.
    """
    logger = get_run_logger()
    if skipped := graph.sources["skipped"]:
        logger.info("Skipped files, which `semdist plan` lists: %d", len(skipped))
    planner = Planner(graph, logger.info)
    reused = (step.name for step in planner.steps if step.artifact)
    logger.info("Reusing: %s", ", ".join(reused) or "nothing")
    if not (pending := planner.pending):
        return planner.outcomes()
    failures: list[Exception] = []

    # With the flow's own task runner, a stage could start after the lease has been released.
    with (
        ThreadPoolTaskRunner[None](max_workers=len(pending)) as threads,
        connect(options, _needs(graph, pending, lease), lease.check) as executor,
        Display() as display,
    ):
        planner.start(executor)

        # The store is the cache, and only names pass through Prefect.
        @task(name="stage", task_run_name="{name}", cache_policy=NONE, persist_result=False)
        def stage(name: str, reason: str) -> None:
            get_run_logger().info("Why: %s", reason)
            try:
                with display.stage(name) as progress:
                    outcome = planner.run(name, progress)
                display.finished(name, outcome.status, outcome.seconds)
                get_run_logger().info("%s %s", outcome.status.capitalize(), outcome.artifact.path)
                planner.check_after(name)
            except Exception as error:
                if not isinstance(error, SemdistError):
                    error.add_note(f"It was building [{name}].")
                failures.append(error)
                executor.stop()
                # Prefect records what a task raises, and the flow raises the first failure itself.
                raise StageFailed(redact(f"{type(error).__name__}: {error}")) from None

        futures: dict[str, PrefectFuture[None]] = {}
        try:
            for step in pending:
                before = [futures[source] for source in step.inputs.values() if source in futures]
                parameters = {"name": step.name, "reason": step.reason}
                futures[step.name] = threads.submit(stage, parameters, before)
            if meanwhile:
                meanwhile()
            wait(list(futures.values()))
        except BaseException:
            executor.stop()
            raise
        if failures:
            raise failures[0]
        for future in futures.values():
            future.result()
    return planner.outcomes()


def _needs(graph: Graph, pending: list[Step], lease: Lease) -> Needs:
    lease.folder.create(PROBE, b"\n")
    stages = (graph.stages[step.name] for step in pending)
    corpus = next((stage.samples() for stage in stages if isinstance(stage, Corpus)), ())
    return Needs(graph.store.root.url, lease.folder, corpus)
