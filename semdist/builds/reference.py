"""The reference: the earlier build whose axes a build keeps, and whose training it may update."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace

from semdist.corpus.changes import Change
from semdist.errors import DamagedError, NotFoundError, SemdistError
from semdist.pipeline.reference import NightlyTable
from semdist.store import curation
from semdist.store.artifact import Json
from semdist.store.history import History

NONE = "none"
"""In place of a reference's name: start afresh."""
_NIGHTS, _MARK = "nights", "nightly"


@dataclass(frozen=True)
class Reference:
    """The build that a graph follows, if any.

    build: its id. named: whether it was asked for, rather than taken as the current build.
    full: whether every model is to be trained in full, and none updated.
    changes: the changes of text that have been measured, by the digests on both sides.
    """

    build: str | None = None
    settings: NightlyTable = field(default_factory=NightlyTable)
    named: bool = True
    full: bool = False
    changes: dict[tuple[str, ...], Change] = field(default_factory=dict, compare=False)

    def refreshed(self, history: History) -> "Reference":
        """For a run that has just taken its lease: another build may have become current."""
        if self.named:
            return self
        # If the current build's record is lost, following the build before it makes it again.
        for build in reversed(history.ledger().promoted):
            with suppress(DamagedError, NotFoundError):
                return replace(self, build=history.record(build)["id"])
        return replace(self, build=None)

    def idle_nights(self, history: History) -> int:
        """How many nights have updated nothing while a model still held deleted text."""
        if not self.build or (earlier := history.record(self.build).get("idle_nights")) is None:
            return 0
        return int(earlier) + len((history.folder / _NIGHTS / self.build).names())


def choose_reference(
    history: History, settings: NightlyTable, name: str | None, full: bool, nightly: bool
) -> Reference:
    """The reference that a command asks for.

    name: a build's id or pin, or NONE. By default it is the current build, for a nightly recipe.
    nightly: whether this is for a night, which may be the recipe's first.
    """
    reference = Reference(settings=settings, full=full)
    if name is None:
        follows = settings.align and (nightly or _has_run_nightly(history))
        return replace(reference, named=not follows).refreshed(history)
    if name == NONE:
        return reference
    if not settings.align:
        raise SemdistError(
            f"The recipe has [nightly] align = false, so it cannot follow build {name}. Remove "
            "that key, or the reference."
        )
    return replace(reference, build=curation.resolve(history, history.ledger(), name))


def note_night(history: History, build: str, idle: bool) -> None:
    """Note that the recipe runs nightly, and count an idle night if a deletion waits for that."""
    nights = history.folder / _NIGHTS
    if not nights.exists(_MARK):
        nights.create(_MARK, b"\n")
    if idle and history.record(build).get("idle_nights") is not None:
        nights.create(f"{build}/{uuid.uuid4().hex}", b"\n")


def _has_run_nightly(history: History) -> bool:
    def by_gate(event: Json) -> bool:
        return event["event"] == "held" or bool(event.get("gated"))

    # The log also tells of a night that was killed before its mark, and of earlier releases'.
    return (history.folder / _NIGHTS).exists(_MARK) or any(map(by_gate, history.events()))
