"""`semdist.build`: the build flow, called from a notebook or a script."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

from semdist.builds.from_python import recipe_from
from semdist.builds.graph import build_graph
from semdist.builds.notes import alignment_notes
from semdist.builds.request import FROM_COMMAND, Request
from semdist.builds.unchanged import build_without_flow
from semdist.cluster.open_files import require_open_files
from semdist.cluster.options import ClusterOptions
from semdist.cluster.warm import warm_cluster
from semdist.errors import SemdistError
from semdist.flows.launch import quiet_server
from semdist.query.build import Build, open_build
from semdist.recipe import load_recipe
from semdist.store.artifact import Json


def build(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    *,
    workers: int | None = None,
    memory: str | None = None,
    client: Any = None,
    reference: str | None = None,
    full: bool = False,
) -> Build:
    """Build what changed in a recipe, make the build current, and return it.

    `recipe` is a file, or a dict of its tables. In a dict, paths start from the working folder, and
    a DataFrame may stand for a file of texts or of ratings.

    `workers` and `memory` (for each, such as "4GB") are those of local workers, which stay up for
    the next call until Python exits. Or pass your own Dask `client`, which is left open.
    An interrupted build goes on from its finished tasks at the next call.

    `reference` and `full` are the options of `semdist build`: the id or pin of the build whose
    axes to keep, or "none"; and whether to train in full under `[nightly] update`.

    >>> semdist.build({"corpus": {"paths": texts}, "spaces": {"sg": {"model": "skipgram"}}})
    """
    if not isinstance(recipe, Mapping | str | os.PathLike):
        raise SemdistError(
            f"`recipe` is a path or a dict, not a {type(recipe).__name__}. A DataFrame of texts "
            'goes in the dict, as in {"corpus": {"paths": texts}, "spaces": ...}.'
        )
    flags: Json = {"workers": workers, "memory": memory}
    access = None
    if client is not None:
        from semdist.cluster.client import access_to

        if workers is not None or memory is not None:
            raise SemdistError("`workers` and `memory` are for local workers, not for a `client`.")
        access = access_to(client)
        flags = {"scheduler": access["address"]}
    loaded = recipe_from(recipe) if isinstance(recipe, Mapping) else load_recipe(recipe)
    options = loaded.cluster.overridden(**flags)
    request = Request(loaded, partial(build_graph, reference=reference, full=full))
    with _users_logging():
        for url, reason in list(request.graph.sources["skipped"].items())[:5]:
            logging.getLogger(__name__).warning("Skipped %s: it is %s.", url, reason)
        if (more := len(request.graph.sources["skipped"]) - 5) > 0:
            logging.getLogger(__name__).warning("Skipped %d more: see build.provenance.", more)
        result = build_without_flow(request, options) or _run(request, options, flags, access)
        for note in alignment_notes(result):
            logging.getLogger(__name__).warning("%s", note)
    return open_build(loaded.store, result["build"], loaded.name)


def _run(request: Request, options: ClusterOptions, flags: Json, access: Json | None) -> Json:
    from semdist.cluster.client import connect, local_workers

    require_open_files(local_workers(options))
    with ExitStack() as stack:
        # The workers and the server start side by side.
        cluster = stack.enter_context(warm_cluster(options)) if options.is_local else None
        stack.enter_context(quiet_server())
        from semdist.flows import build as flows

        request.connect = partial(connect, **(cluster.access if cluster else access or {}))
        stack.callback(FROM_COMMAND.reset, FROM_COMMAND.set(request))
        return cast(Json, flows.build(str(request.recipe.path), **flags))


@contextmanager
def _users_logging() -> Iterator[None]:
    """Show semdist's warnings, and undo what importing Prefect does to the root logger."""
    root, ours = logging.getLogger(), logging.getLogger("semdist")
    handlers, level, shown = root.handlers[:], root.level, logging.StreamHandler()
    shown.setLevel(logging.WARNING)
    if not handlers:
        ours.addHandler(shown)
    try:
        yield
    finally:
        ours.removeHandler(shown)
        root.handlers = handlers
        root.setLevel(level)
