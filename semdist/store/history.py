"""One recipe's builds, and the numbered log that says what became of each."""

import re
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from semdist.errors import DamagedError, NotFoundError
from semdist.store.artifact import Json, fingerprint
from semdist.store.folder import Folder
from semdist.store.ledger import Ledger

_READERS = 16
_QUOTE = re.compile(r',? such as ".* \.\.\."', re.DOTALL)
# An error message quotes a malformed record, or lists a table's first row as its columns.
_ERROR_QUOTE = re.compile(r"""(?<!\w)b?['"].*['"](?!\w)|(?<=to one of: )[^\n]*""", re.DOTALL)
FAILED_NIGHT = "night-"
"""The prefix of the folder that holds the quotes of a night without a build."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class History:
    """One recipe's folder in a store: the records of its builds, and its log."""

    folder: Folder
    recipe: str
    _events: list[Json] = field(default_factory=list, compare=False, repr=False)

    def builds(self) -> list[str]:
        return [name.removesuffix(".json") for name in (self.folder / "builds").names()]

    def in_order(self) -> list[str]:
        """Every recorded build, oldest first."""
        logged = (event["build"] for event in self.events() if "build" in event)
        recorded = dict.fromkeys(self.builds())
        return [build for build in dict.fromkeys([*logged, *recorded]) if build in recorded]

    def record(self, build: str) -> Json:
        try:
            return self.folder.read_json(f"builds/{build}.json")
        except DamagedError:
            raise self._damaged(f"builds/{build}.json") from None
        except FileNotFoundError:
            raise NotFoundError(f"The recipe '{self.recipe}' has no build '{build}'.") from None

    def sources(self, build: str) -> Json:
        """The names and hashes of a build's corpus files, which can be many."""
        name = f"sources/{build}.json"
        try:
            return self.folder.read_json(name)
        except (DamagedError, FileNotFoundError):
            raise self._damaged(name) from None

    def _damaged(self, name: str) -> DamagedError:
        return DamagedError(
            f"The record {self.folder.url}/{name} is damaged or missing. Delete what is left of "
            "it, and build its recipe again."
        )

    def add(self, record: Json, sources: Json) -> None:
        """Record a build whose artifacts are all finished. An earlier record of it stands."""
        self.folder.write_json(f"sources/{record['id']}.json", sources)
        self.folder.write_json(f"builds/{record['id']}.json", record)

    def without_quotes(self, build: str, reasons: list[str]) -> list[str]:
        """The gate's reasons for the log, which is never erased. Its quotes go with the build."""
        return self._set_aside(build, reasons, [_QUOTE.sub("", reason) for reason in reasons])

    def log_failure(self, status: str, reasons: list[str]) -> None:
        """Log a night that has no build. What its reasons quote is kept apart, for pruning."""
        owner = FAILED_NIGHT + uuid.uuid4().hex
        bare = self._set_aside(owner, reasons, [_ERROR_QUOTE.sub("...", r) for r in reasons])
        event = {"event": "failed", "status": status, "reasons": bare, "quotes": owner}
        self.append(lambda _: event)

    def _set_aside(self, owner: str, reasons: list[str], bare: list[str]) -> list[str]:
        """Store `reasons` outside the log, which gets `bare`: the same without quotes."""
        if bare != reasons:
            self.quotes(owner).write_json(f"{fingerprint(bare)}.json", reasons)
        return bare

    def reasons(self, event: Json) -> list[str]:
        """An event's reasons, with their quotes of the corpus unless those were pruned."""
        bare: list[str] = event.get("reasons", [])
        if bare and (owner := event.get("build") or event.get("quotes")):
            with suppress(FileNotFoundError, DamagedError):
                return self.quotes(owner).read_json(f"{fingerprint(bare)}.json")
        return bare

    def quotes(self, owner: str) -> Folder:
        """Where reasons that quote the corpus lie. owner: a build's id, or a failed night's."""
        return self.folder / "quotes" / owner

    def events(self) -> list[Json]:
        """The log, oldest first. An event never changes, so each is read once."""
        known = self._events[:]
        known += self._read(range(len(known) + 1, self._length() + 1))
        self._events[:] = known
        return known

    def _length(self) -> int:
        """The last event's number. A listing during two appends may skip a lower one."""
        stems = (name.removesuffix(".json") for name in (self.folder / "log").names())
        return max((int(stem) for stem in stems if stem.isdigit()), default=0)

    def _read(self, numbers: Iterable[int]) -> list[Json]:
        log = self.folder / "log"
        try:
            with ThreadPoolExecutor(_READERS) as pool:
                return list(pool.map(log.read_json, map(_name, numbers)))
        except FileNotFoundError as error:
            raise DamagedError(
                f"The log {log.url} has lost an event. Restore it: {error}"
            ) from None

    def ledger(self) -> Ledger:
        ledger = Ledger()
        for event in self.events():
            ledger.apply(event)
        return ledger

    def current(self) -> str | None:
        """As the ledger has it, but read from the log's end, however long that has grown."""
        for last in range(self._length(), 0, -_READERS):
            for event in self._read(range(last, max(last - _READERS, 0), -1)):
                if event["event"] in ("promoted", "rolled_back"):
                    return event.get("to", event["build"])
        return None

    def append(self, decide: Callable[[Ledger], Json | None]) -> Json | None:
        """Log the event that `decide` chooses, if any, as the very next after those that it saw.

        If another writer takes that number first, `decide` is asked again.
        """
        while event := decide(ledger := self.ledger()):
            self.folder.require_create_only()
            name = f"log/{_name(ledger.length + 1)}"
            event = {**event, "time": now(), "id": uuid.uuid4().hex}
            # After a lost reply, the file that is in the way may be this one.
            if (
                self.folder.write_json(name, event)
                or self.folder.read_json(name)["id"] == event["id"]
            ):
                return event
        return None


def _name(number: int) -> str:
    return f"{number:08}.json"
