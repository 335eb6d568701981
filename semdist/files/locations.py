"""Paths and URLs as users write them."""

import os
from pathlib import Path

from fsspec.core import split_protocol

from semdist.errors import SemdistError
from semdist.files.secrets import has_credentials


def resolve(location: str | os.PathLike[str], base: Path | None = None) -> str:
    """A URL as it is, or a path made absolute against `base` or the working directory."""
    protocol, path = split_protocol(os.fspath(location))
    if protocol not in (None, "file", "local"):
        if has_credentials(os.fspath(location)):
            # The message leaves the URL out, since it too reaches logs.
            raise SemdistError(
                f"A {protocol}:// URL holds a password, token or signature, which would be "
                "recorded in the store and the logs. Put credentials in the environment."
            )
        return os.fspath(location).rstrip("/")
    return os.path.abspath((base or Path()) / os.path.expanduser(path))


def relative(location: str, base: Path) -> str:
    """A path under `base` as a recipe there would write it, and anything else as it is."""
    path = Path(location)
    return path.relative_to(base).as_posix() if path.is_relative_to(base) else location
