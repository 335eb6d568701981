"""One writer for each recipe.

A writer claims the recipe with an event in its log, and shows that it lives by renewing a file.
The renewals only prevent wasted work. Safety rests on the log: a writer can add an event only under
the next number, and only if no later claim is there. No two machines' clocks are compared.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from semdist.errors import BusyError, SemdistError
from semdist.store.artifact import Json
from semdist.store.folder import Folder
from semdist.store.history import History
from semdist.store.ledger import Ledger

RENEW_SECONDS = 2.0
EXPIRY_SECONDS = 10.0


@dataclass
class Lease:
    """A run's right to write a recipe's log.

    successor: the claim of a run that took over.
    killed: the "failed" event that this run logged for a killed night, whose lease it found.
    """

    history: History
    token: str
    successor: Json | None = None
    killed: Json | None = None

    @property
    def folder(self) -> Folder:
        """This holder's files, which go when the lease does."""
        return _folder(self.history, self.token)

    def check(self) -> None:
        """Raise if the last renewal found that another writer has taken over."""
        if self.successor:
            raise SemdistError(
                f"This run stalled, and {self.successor['holder']} took over the recipe "
                f"'{self.history.recipe}'. It has changed no build."
            )

    def append(self, decide: Callable[[Ledger], Json | None]) -> None:
        """As `History.append`, unless another writer has taken over."""

        def fenced(ledger: Ledger) -> Json | None:
            self._note_takeover(ledger)
            self.check()
            return decide(ledger)

        self.history.append(fenced)

    def _note_takeover(self, ledger: Ledger) -> None:
        if ledger.claim and ledger.claim["writer"] != self.token:
            self.successor = ledger.claim

    def _renew(self, released: threading.Event) -> None:
        for beat in count(1):
            if released.wait(RENEW_SECONDS) or self.successor:
                return
            # A store that is full or away fails the build's own writes, with a better message.
            with suppress(SemdistError, OSError):
                self._beat(beat)
                self._note_takeover(self.history.ledger())

    def _beat(self, beat: int) -> None:
        self.folder.create(f"beat-{beat}", b"\n")
        self.folder.remove(f"beat-{beat - 1}")


def holder() -> str:
    """This process, as claims and messages name it."""
    return f"process {os.getpid()} on {socket.gethostname()}"


@contextmanager
def claim(history: History, nightly: bool = False) -> Iterator[Lease]:
    """Take a recipe's lease. Raises BusyError if the last writer is still renewing its lease."""
    lease = Lease(history, uuid.uuid4().hex)
    released = threading.Event()
    renewer = threading.Thread(target=lease._renew, args=[released], daemon=True)
    expired: Json = {}

    def take(ledger: Ledger) -> Json:
        if ledger.claim and ledger.claim is not expired.get("claim"):
            abandoned = _wait_for_expiry(history, ledger.claim)
            expired["claim"] = ledger.claim
            if abandoned and ledger.open_night:
                return _killed(ledger.open_night)
        return {"event": "claimed", "writer": lease.token, "holder": holder(), "nightly": nightly}

    try:
        lease._beat(0)
        while (event := history.append(take)) and event["event"] == "failed":
            lease.killed = event
        renewer.start()
        # Only earlier holders' files go: any other folder may be a newcomer's, half made.
        earlier = {event.get("writer") for event in history.events()} - {lease.token}
        for token in (history.folder / "leases").names():
            if token in earlier:
                _folder(history, token).remove()
        yield lease
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(SemdistError):
            lease.folder.remove()


def unended_night(history: History, ledger: Ledger) -> Json | None:
    """For a listing: an event for the night that has the lease, "running" or "failed".

    This does compare clocks, so that it need not wait for a renewal.
    """
    if not (night := ledger.open_night):
        return None
    files = _folder(history, night["writer"]).files()
    if not (beats := [file.modified for name, file in files.items() if name.startswith("beat-")]):
        return None
    if time.time() - max(beats) > EXPIRY_SECONDS:
        return {**_killed(night), "time": night["time"]}
    return {"status": "running", "time": night["time"]}


def _killed(night: Json) -> Json:
    reason = (
        f"The night that {night['holder']} began at {night['time']} was killed, or its machine "
        "went down. The next run resumes it."
    )
    return {"event": "failed", "status": "failed", "reasons": [reason]}


def _folder(history: History, token: str) -> Folder:
    return Folder(f"{history.folder.url}/leases/{token}", durable=False)


def _wait_for_expiry(history: History, claim: Json) -> bool:
    """Tells whether the lease expired, rather than being given back."""

    def beats() -> set[str]:
        names = _folder(history, claim["writer"]).names()
        return {name for name in names if name.startswith("beat-")}

    first = beats()
    deadline = time.monotonic() + EXPIRY_SECONDS
    while seen := beats():
        if seen - first:
            raise BusyError(
                f"The recipe '{history.recipe}' is being built by {claim['holder']}, since "
                f"{claim['time']}. Wait for it, stop it, or give this recipe another `name`."
            )
        if time.monotonic() > deadline:
            return True
        time.sleep(RENEW_SECONDS / 4)
    return False
