"""What a command or a flow is asked to build."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from semdist.builds.graph import Graph
from semdist.recipe import Recipe


@dataclass
class Request:
    """A recipe, and the function that makes its graph.

    connect: opens the cluster. meanwhile: what the caller would like to do while the stages run.
    """

    recipe: Recipe
    graph_of: Callable[[Recipe], Graph]
    connect: Callable[..., Any] | None = None
    meanwhile: Callable[[], None] | None = None

    @cached_property
    def graph(self) -> Graph:
        """Made once for a run, since that lists and hashes the corpus, and may ask a mirror."""
        graph = self.graph_of(self.recipe)
        graph.prepare()
        return graph


FROM_COMMAND: ContextVar[Request | None] = ContextVar("request", default=None)
"""The request that a command hands to its flow, whose parameters can only be plain values."""
