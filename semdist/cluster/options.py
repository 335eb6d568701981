"""The `[cluster]` table: where a run's tasks go. None of it can change a byte of the result."""

from typing import Annotated, Any, Self

from pydantic import (
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from semdist.settings import Settings

MIN_MEMORY = 10**9

Range = Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]


class ClusterOptions(Settings):
    workers: PositiveInt | Range | None = None
    """How many workers, or the least and the most. Local ones are cores: all that memory allows."""
    memory: str | None = None
    """Memory for each local worker, such as "4GB", which they pool. By default the machine's."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, in place of local workers."""
    factory: str | None = Field(None, alias="class")
    """A Dask cluster class to start, such as "dask_jobqueue.SLURMCluster"."""
    arguments: dict[str, Any] = Field(default_factory=dict, repr=False)
    """That class's keyword arguments. They may hold secrets, so they are never recorded."""
    wait: PositiveFloat = 600.0
    """How many seconds a run goes on without any worker, in a queue or after losing them all."""

    @property
    def is_local(self) -> bool:
        return self.scheduler is None and not self.factory

    @property
    def memory_bytes(self) -> int | None:
        if self.memory is None:
            return None
        return int(TypeAdapter(ByteSize).validate_python(self.memory))

    def overridden(self, **flags: Any) -> "ClusterOptions":
        """These options under the command line's. A scheduler there replaces the whole cluster."""
        given = {key: value for key, value in flags.items() if value is not None}
        table = self.model_dump(by_alias=True, include={"wait"} if "scheduler" in given else None)
        return self.parse({**table, **given}, "")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scheduler is not None and (self.workers or self.memory or self.factory):
            raise ValueError(
                "`scheduler` names a cluster that already runs, so `workers`, `memory` and "
                "`class` do not apply. Give one or the other."
            )
        if self.factory and self.memory:
            raise ValueError("`memory` is for local workers. A class takes it in `arguments`.")
        if self.factory and not self.workers:
            raise ValueError("a `class` needs `workers`: a number, or [least, most].")
        if self.arguments and not self.factory:
            raise ValueError("`arguments` need the `class` that takes them.")
        if isinstance(self.workers, list) and self.workers[1] < max(self.workers[0], 1):
            raise ValueError(
                f"workers = {self.workers} should be [least, most], with most above 0."
            )
        try:
            memory = self.memory_bytes
        except ValidationError:
            raise ValueError(f"memory {self.memory} is not a size such as 4GB.") from None
        if memory is not None and memory < MIN_MEMORY:
            raise ValueError(f"memory {self.memory} is too little: a worker needs 1GB or more.")
        return self
