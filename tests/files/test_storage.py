import errno
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from semdist.errors import SemdistError, StorageError
from semdist.files import access as storage
from semdist.files.locations import resolve
from semdist.store import cache


def failing(*errors):
    errors = list(errors)

    def action():
        if errors:
            raise errors.pop(0)
        return "done"

    return action


def test_only_passing_faults_are_retried(monkeypatch):
    passing = ConnectionResetError(), OSError(errno.ESTALE, "stale")
    assert storage.with_retries("url", failing(*passing)) == "done"
    with pytest.raises(FileNotFoundError):
        storage.with_retries("url", failing(FileNotFoundError()))
    with pytest.raises(StorageError, match="permissions"):
        storage.with_retries("url", failing(PermissionError()))
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    with pytest.raises(StorageError, match="url did not answer"):
        storage.with_retries("url", failing(*passing * 2))


def shaped(*classes, **attributes):
    """An error of a library that is not installed. classes: its names, from the base class down."""
    kind = Exception
    for name in classes:
        kind = type(name, (kind,), {})
    error = kind("the library's words")
    vars(error).update(attributes)
    return error


def wrapped(cause):
    error = RuntimeError(f"Failed to upload block: {cause}!")
    error.__cause__ = cause
    return error


# As in gcsfs.retry, google.auth.exceptions, azure.core.exceptions and adlfs.spec.
AZURE = "AzureError", "HttpResponseError"


@pytest.mark.parametrize(
    "error",
    [
        shaped("HttpError", code=503),
        shaped("HttpError", code="429"),
        shaped("ChecksumError"),
        shaped("GoogleAuthError", "TransportError", retryable=False),
        shaped("GoogleAuthError", "RefreshError", retryable=True),
        shaped(*AZURE, status_code=503),
        shaped("AzureError", "ServiceRequestError"),
        shaped("AzureError", "ServiceResponseError", "ServiceResponseTimeoutError"),
        wrapped(shaped(*AZURE, status_code=500)),
    ],
)
def test_transient_gcs_and_azure_errors_are_retried(error):
    assert storage.with_retries("url", failing(error)) == "done"


@pytest.mark.parametrize(
    "error",
    [
        shaped("HttpError", code=401),
        shaped("GoogleAuthError", "RefreshError", retryable=False),
        shaped(*AZURE, "ClientAuthenticationError", status_code=403),
        wrapped(shaped(*AZURE, status_code=403)),
    ],
)
def test_lasting_gcs_and_azure_errors_are_explained_at_once(error):
    with pytest.raises(StorageError, match=r"url cannot be reached: .*words.*credentials"):
        storage.with_retries("url", failing(error))


def test_a_programs_own_error_is_not_taken_for_the_stores():
    with pytest.raises(RuntimeError):
        storage.with_retries("url", failing(wrapped(KeyError())))


@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hunter2@bucket/store",
        "s3://KEY:hunter2/x+y@bucket/store",
        "simplecache::sftp://me:hunter2@host/corpus",
        "https://host/a.txt?X-Amz-Signature=hunter2",
        "https://hunter2@host/a.txt",
        "https://host/a.txt?jwt=hunter2",
        "https://host/a.txt?user=me&pass=hunter2",
        "https://host/a.txt?sv=1&sig=hunter2",
    ],
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(SemdistError, match="credentials in the environment") as refusal:
        resolve(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["abfs://box@account.example/a", "http://127.0.0.1:80/a@b?v=2", "s3://bucket/12:30@a"]
)
def test_other_urls_pass(url):
    assert resolve(url) == url


def test_a_web_server_that_is_briefly_unavailable_is_asked_again():
    statuses = [503, 200, 403]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b"owl")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/a.txt"
            assert storage.read_bytes(url) == b"owl"
            with pytest.raises(StorageError, match="403"):
                storage.read_bytes(url)
        finally:
            server.shutdown()


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMDIST_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 25)

    def use(name):
        return cache.file("url", "digest", name, lambda path: path.write_text(name * 10))

    for age, name in enumerate("abc"):
        os.utime(use(name), (age, age))
    use("a")
    use("d")
    checksums = set(tmp_path.glob("files/*.sha256"))
    copies = set(tmp_path.glob("files/*")) - checksums
    assert sorted(path.read_text()[0] for path in copies) == ["a", "c", "d"]
    assert checksums == {path.with_suffix(".sha256") for path in copies}
