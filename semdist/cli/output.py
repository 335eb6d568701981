"""What the commands print."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from semdist.builds.notes import alignment_notes, training_notes, waiting_notes

if TYPE_CHECKING:
    from semdist.query.build import Build


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never wrapped or cut, so that a pipe gets whole values."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (w - cell_len(cell)) for cell, w in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.3f}" if isinstance(value, Real) else str(value)


def report_skipped(skipped: Mapping[str, str], most: int | None = 5) -> None:
    listed = list(skipped.items())[:most]
    for url, reason in listed:
        print(f"skipped {url}: {reason}", file=sys.stderr)
    if more := len(skipped) - len(listed):
        print(f"skipped {more:,} more files; `semdist plan` lists them", file=sys.stderr)


def print_scores(build: "Build") -> None:
    scores = build.scores.loc[lambda rows: rows["subset"] == "all"].to_dict("records")
    columns = ["model", "composition", "benchmark", "metric", "score"]
    shares = {"coverage": "coverage"}
    if any(s.get("token_coverage", -1) >= 0 for s in scores):
        shares["token_coverage"] = "tokens known"
    rows = [
        [
            *(s[c] for c in columns),
            f"{_cell(s['low'])} to {_cell(s['high'])}",
            *(f"{s[c]:.0%}" if s[c] >= 0 else None for c in shares),
        ]
        for s in scores
    ]
    if rows:
        print_table([*columns, "95% interval", *shares.values()], rows)


def print_build(build: "Build", result: Mapping[str, Any]) -> None:
    built = sum(stage["status"] == "built" for stage in result["stages"])
    vocabulary = build.artifact("vocabulary").info
    print_scores(build)
    print(
        f"Build {build.id} is current: {vocabulary['words']:,} words, a vocabulary of "
        f"{vocabulary['size']:,}; {built} stages built, {len(result['stages']) - built} reused."
    )
    for note in *training_notes(result), *alignment_notes(result), *waiting_notes(result):
        print(note)
    for warning in result.get("stale", ()):
        print(warning)
