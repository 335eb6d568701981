"""Finding credentials, and masking them in a text before it is logged, stored or sent."""

import os
import re

_MASK = "***"
_SECRET_VARIABLE = re.compile(
    r"SECRET|TOKEN|PASSW|CREDENTIAL|CONNECTION_STRING|(^|_)(KEY|AUTH|SAS|NOTIFY)(_|$)", re.I
)
# A shorter value is a switch or a number, and would match ordinary text.
_SHORTEST = 6
_PARAMETER = (
    r"[?&][\w-]*"
    r"(?:sig|signature|token|key|keyid|secret|pass|password|auth|authorization|jwt|credential)="
)
_IN_URL = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=://)[^/:\s]+:[^\d/\s][^@\s]*(?=@)" + rf"|({_PARAMETER})[^&\s'\"]+",
    re.IGNORECASE,
)
# Narrower than what is masked: outside HTTP, a bare name before @ is a user or a container.
_CREDENTIALS = re.compile(
    r"://[^/@]*:[^/@]*@"  # user:password@
    r"|://[^/:]+:[^\d/][^@]*@"  # the same, with a slash in the password
    r"|https?://[^/]*@"  # a token in the user's place
    rf"|{_PARAMETER}",
    re.IGNORECASE,
)


def has_credentials(url: str) -> bool:
    return bool(_CREDENTIALS.search(url))


def redact(text: str) -> str:
    """Mask the values of secret environment variables, and the logins and tokens in URLs."""
    values = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    # Such a variable may list several secrets, or name the file that holds one.
    parts = {part for value in values for part in split_list(value)}
    for secret in sorted(parts, key=len, reverse=True):
        if len(secret) >= _SHORTEST and secret in text and not os.path.exists(secret):
            text = text.replace(secret, _MASK)
    return _IN_URL.sub(lambda match: (match[1] or "") + _MASK, text)


def split_list(value: str) -> list[str]:
    """The items of a variable, which stand between spaces, or between commas if they are URLs."""
    return list(filter(None, re.split(r"[,;]?\s+|[,;](?=\w+://)", value)))
