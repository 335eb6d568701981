"""What a build's summary says of alignment, updates and unfinished files, as lines for people."""

from collections.abc import Mapping
from typing import Any


def alignment_notes(result: Mapping[str, Any]) -> list[str]:
    """A line for each table that does not fit a consumer of the reference build."""
    return [
        f"[{name}] could not be aligned with build {result['reference']}: {reason}."
        for name, reason in result.get("unaligned", {}).items()
    ]


def waiting_notes(result: Mapping[str, Any]) -> list[str]:
    """A line for each file that a night left for the next."""
    return [
        f"{file['path']} is still being written, and waits for the next night."
        + " Until then, the corpus keeps its earlier text." * file["earlier_text_kept"]
        for file in result.get("waiting", ())
    ]


def training_notes(result: Mapping[str, Any]) -> list[str]:
    """Which models were updated or trained in full, and why."""
    stages = (stage for stage in result["stages"] if "training" in stage)
    return [f"[{s['name'].removesuffix('.trained')}] {s['training']}." for s in stages]
