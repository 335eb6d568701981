"""Prefect's settings. It reads them when it is first imported, so this comes before that."""

import os
import sys
from importlib import import_module

_DEFAULTS = {
    # semdist contacts no host that the user did not name.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Warnings, such as a store that is away, belong in the run's log where a thread has one.
    "PREFECT_LOGGING_EXTRA_LOGGERS": "semdist",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    # For a flow called from Python without a server. The first start makes a database.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


def configure() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Prefect imports jsonschema, which imports this where Jupyter has installed it. It compiles
    # grammars for over a second, for two formats that Prefect never checks.
    if "rfc3987_syntax" not in sys.modules:
        sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
        import_module("jsonschema")
        del sys.modules["rfc3987_syntax"]
