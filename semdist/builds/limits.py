"""Whether a stage fits its limits and the workers' memory. Only what is certain is refused."""

from semdist.errors import SemdistError
from semdist.pipeline.cost import Capacity, Refusal, Sizes, require_memory
from semdist.pipeline.stage import Stage


def check_limits(name: str, stage: Stage, inputs: Sizes, capacity: Capacity) -> str | None:
    """Raise if the stage is sure to fail. If it fails only by an estimate, return the reason."""
    certain = all(size.exact for size in inputs.values())
    try:
        stage.check(name, inputs)
        cost = stage.estimate(inputs)
        certain &= cost.certain
        if cost.held or cost.spread:
            require_memory(name, cost, capacity)
    except SemdistError as error:
        if error.certain if isinstance(error, Refusal) else certain:
            raise
        return str(error)
    return None
