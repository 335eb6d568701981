"""A run's log shows a held night or a user's mistake as its message, with no traceback."""

import logging

from prefect.exceptions import CancelledRun

from semdist.builds.reporting.failures import Held, NightFailed
from semdist.errors import SemdistError
from semdist.pipeline.executor import Stopped


class StageFailed(Exception):
    """What a stage's task raises. It stays out of the log, where the flow gives the cause once."""


def hide_expected_tracebacks() -> None:
    for name in "prefect.flow_runs", "prefect.task_runs", "prefect.engine":
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    # Prefect raises these after a held, failed or skipped night, whose reason is logged already.
    if isinstance(error, Held | NightFailed | CancelledRun | StageFailed):
        return False
    if isinstance(error, SemdistError | Stopped):
        record.msg, record.args, record.exc_info = "%s", (error,), None
    return f"exception {StageFailed.__name__}: " not in record.getMessage()
