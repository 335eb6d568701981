"""What a file's path gives its documents: an id, a title and `path_fields`."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache
from posixpath import basename

from semdist.files.cells import folded

TABLES = "parquet", "jsonl", "csv", "tsv", "workbook"

_PACKED = r"(?:\.(?:bz2|gz|xz|zstd?))?"
_SUFFIX = re.compile(rf"(?i)(?<=.)(\.[a-z][a-z\d]{{0,7}})?{_PACKED}$")


@cache
def path_pattern(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """An expression for the end of a path, and the field that each of its groups gives."""
    parts = re.split(r"\{([^{}]*)\}", pattern.removeprefix("./").lstrip("/"))
    literals, names = parts[::2], [name.strip() for name in parts[1::2]]
    named = all(re.fullmatch(r"[\w -]+", name) for name in names)
    if not names or not named or re.search("[{}]", "".join(literals)):
        raise ValueError(
            f"'{pattern}' should name each field in braces, as in \"{{year}}_{{speaker}}.txt\"."
        )
    if len(set(map(folded, names))) < len(names):
        raise ValueError(f"'{pattern}' names a field twice. Write * for a part that is no field.")
    if not all(literals[1:-1]):
        raise ValueError(f"'{pattern}' has nothing between two fields to tell where one ends.")
    wildcards = {r"\*\*/": "(?:.*/)?", r"\*": "[^/]*"}
    body = "([^/]+?)".join(
        re.sub(r"\\\*\\\*/|\\\*", lambda found: wildcards[found[0]], re.escape(literal))
        for literal in literals
    )
    return re.compile(rf"(?:^|/){body}{_PACKED}\Z", re.IGNORECASE), names


def path_values(pattern: str | None, url: str) -> dict[str, str]:
    """The fields in a file's path; none if it does not match."""
    if pattern is None:
        return {}
    expression, names = path_pattern(pattern)
    values = found.groups() if (found := expression.search(as_utf8(url))) else ()
    return dict(zip(names, values, strict=False))


def as_utf8(name: str) -> str:
    """A file's name may hold bytes that are no UTF-8, which a table cannot."""
    return name.encode(errors="replace").decode()


def default_id(name: str, number: int) -> str:
    """For the document with this number, from 1, in the file of this name."""
    return f"{name}:{number}"


def short_names(paths: Collection[str]) -> dict[str, str]:
    """Each path's file name, after as few folders as tell it from the other paths."""
    names: dict[str, str] = {}
    depth, left = 1, set(paths)
    while left:
        ends = {path: "/".join(path.split("/")[-depth:]) for path in left}
        counts = Counter(ends.values())
        names |= {path: end for path, end in ends.items() if counts[end] == 1}
        depth, left = depth + 1, left - names.keys()
    return names


def default_title(url: str, format: str | None) -> str | None:
    """The file's name without its suffix, except for the rows of a table."""
    return None if format in TABLES else _SUFFIX.sub("", as_utf8(basename(url)), count=1)
