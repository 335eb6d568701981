"""Reading and writing at any fsspec URL. Transient faults are retried, and others explained."""

import errno
import hashlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from fsspec import url_to_fs
from fsspec.config import conf
from fsspec.implementations.local import LocalFileSystem

from semdist.errors import SemdistError, StorageError
from semdist.files.secrets import redact

T = TypeVar("T")

RETRY_SECONDS = 60
CONNECTIONS = 128
_MIN_ATTEMPTS = 3
_LOCAL = LocalFileSystem()
# Errors are known by their classes' names, since the object stores' libraries are optional.
_STORAGE_CLASSES = {
    "OSError",
    "BotoCoreError",
    "ClientError",
    "HttpError",
    "GoogleAPIError",
    "GoogleAuthError",
    "AzureError",
}
_TRANSIENT_STATUSES = {"408", "429", "500", "502", "503", "504"}
_TRANSIENT_CODES = {"EIO", "EAGAIN", "EBUSY", "ESTALE", "EREMOTEIO", "ENETUNREACH", "EHOSTUNREACH"}
_TRANSIENT_CLASSES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteReadError",
    "ResponseParserError",
    "ClientConnectionError",
    "ClientPayloadError",
    # gcsfs, and the libraries that fetch its tokens.
    "ChecksumError",
    "ChunkedEncodingError",
    "Timeout",
    "TransportError",
    # Azure.
    "ServiceRequestError",
    "ServiceResponseError",
}


def locate(url: str) -> tuple[Any, str]:
    """The file system of a URL or local path, and the path on it."""
    if "://" not in url:
        # fsspec would take "::" in a file's name for a chain of protocols.
        return _LOCAL, _LOCAL._strip_protocol(url)
    try:
        # Other writers add files all the time, so a cached listing would be wrong.
        return url_to_fs(url, use_listings_cache=False, **_pooling(url))
    except (ImportError, ValueError) as error:
        extra = " Install semdist with its `s3` extra." if url.startswith("s3") else ""
        raise SemdistError(f"{url} cannot be opened: {str(error).rstrip('.')}.{extra}") from None


def _pooling(url: str) -> dict[str, Any]:
    """The options that give S3 more than its default of ten connections for a whole process."""
    if not url.startswith("s3://"):
        return {}
    given = conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": {"max_pool_connections": CONNECTIONS, **given}}


def open_bytes(url: str, **remote_options: Any) -> BinaryIO:
    """Open a file for reading. For a small local one, fsspec would take longer than the reading."""
    filesystem, path = locate(url)
    return open(path, "rb") if filesystem is _LOCAL else filesystem.open(path, **remote_options)


def read_bytes(url: str) -> bytes:
    filesystem, path = locate(url)
    return with_retries(url, lambda: filesystem.cat_file(path))


def decode(url: str, data: bytes) -> str:
    """The text of a small file that a user wrote."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SemdistError(f"{url} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def hash_file(url: str) -> tuple[str, int]:
    """A file's SHA-256 and size."""

    def read() -> tuple[str, int]:
        digest, size = hashlib.sha256(), 0
        with open_bytes(url) as file:
            while block := file.read(2**20):
                digest.update(block)
                size += len(block)
        return digest.hexdigest(), size

    return with_retries(url, read)


def is_transient(error: BaseException) -> bool:
    """Whether the same request may well succeed a little later."""
    if isinstance(error, FileNotFoundError):
        # fsspec reports any failed HTTP request as a missing file.
        return error.__cause__ is not None and is_transient(error.__cause__)
    error = _unwrapped(error)
    # These are aiohttp's, Azure's and Google's names for it.
    statuses = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    if str(next(filter(None, statuses), "")) in _TRANSIENT_STATUSES:
        return True
    if getattr(error, "retryable", False):
        return True
    code = errno.errorcode.get(getattr(error, "errno", None) or 0)
    return code in _TRANSIENT_CODES or not _TRANSIENT_CLASSES.isdisjoint(_class_names(error))


def with_retries(url: str, action: Callable[[], T]) -> T:
    """Call `action`, which reads or writes `url` and may be repeated, until it succeeds.

    A missing file raises FileNotFoundError, and any other lasting fault StorageError.
    """
    attempt, deadline = 0, math.inf
    while True:
        attempt += 1
        try:
            return action()
        except Exception as error:
            if not is_transient(error):
                missing = isinstance(error, FileNotFoundError | NotADirectoryError)
                if missing or _STORAGE_CLASSES.isdisjoint(_class_names(error)):
                    raise
                raise StorageError(_explain(url, error)) from error
            if attempt == 1:
                deadline = time.monotonic() + RETRY_SECONDS
                logging.getLogger(__name__).warning("%s", redact(f"Trying {url} again: {error}"))
            if attempt >= _MIN_ATTEMPTS and time.monotonic() > deadline:
                raise StorageError(_explain(url, error)) from error
        time.sleep(min(0.1 * 2**attempt, 8))


def _unwrapped(error: BaseException) -> BaseException:
    """adlfs reports a failed upload or deletion as a RuntimeError, caused by Azure's error."""
    return error.__cause__ if type(error) is RuntimeError and error.__cause__ else error


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(_unwrapped(error)).__mro__}


def _explain(url: str, error: Exception) -> str:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full, so {url} cannot be written. Free some space and run the same "
            "command: finished builds are intact, and it resumes."
        )
    if is_transient(error):
        return f"{url} did not answer for {RETRY_SECONDS} s: {error}"
    return f"{url} cannot be reached: {error}. Check its permissions and your credentials."
