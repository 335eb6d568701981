"""Sending a notice to the Apprise URLs in SEMDIST_NOTIFY. They are secrets, and are never shown."""

import logging
import os
from typing import Any

from semdist.errors import SemdistError
from semdist.files.secrets import redact, split_list

_VARIABLE = "SEMDIST_NOTIFY"
_log = logging.getLogger(__name__)


def require_usable_urls() -> None:
    for place, service in _services().items():
        if service is None:
            raise SemdistError(
                f"Apprise cannot use {place}. Give URLs such as mailto://USER:PASSWORD@HOST or "
                "json://HOST/PATH, with spaces between them and %20 for a space within one."
            )


def warn_of_unusable_urls() -> None:
    """For a night, which is worth building even if nobody can be told of it."""
    try:
        require_usable_urls()
    except SemdistError as error:
        _log.warning("%s", error)


def send(title: str, body: str, *, failure: bool) -> None:
    """Send plain text, which Apprise escapes for HTML and Markdown. Warns where that fails."""
    kind = "failure" if failure else "warning"
    for place, service in _services().items():
        if not (service and service.notify(redact(body), title, kind, body_format="text")):
            _log.warning("The notice could not be sent to %s. Check it, and its server.", place)


def _services() -> dict[str, Any]:
    """By its place in the variable, an Apprise object for each URL, or None for a bad one."""
    urls = split_list(os.environ.get(_VARIABLE, ""))
    if not urls:
        return {}
    from apprise import Apprise

    # Its messages quote URLs, and what their servers answer.
    logging.getLogger("apprise").disabled = True

    def service(url: str) -> Any:
        try:
            return Apprise(url) or None
        except Exception:
            # Each of its many plug-ins parses URLs, and an error might quote one.
            return None

    return {f"URL {number} of {_VARIABLE}": service(url) for number, url in enumerate(urls, 1)}
