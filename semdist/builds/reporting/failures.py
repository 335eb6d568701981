"""How a night's end is made known: in a notice and, if it left no build, in the store's log."""

import logging
import re
import threading
import tomllib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from semdist.builds.reporting.notices import send
from semdist.errors import BusyError, SemdistError
from semdist.files.locations import resolve
from semdist.files.secrets import redact
from semdist.recipe import RecipeFile, load_recipe
from semdist.store.artifact import Json
from semdist.store.lease import holder
from semdist.store.store import MARKER, Store

OVERDUE_SECONDS = 86_400
_TITLES = {"held": "the night is held", "failed": "a night failed", "overdue": "a night is overdue"}


class Held(Exception):
    """The gate held a night. `result` is its summary, with the reasons."""

    def __init__(self, message: str, result: Json) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return self.args[0]


class NightFailed(SemdistError):
    """A night that ended before its verdict. The message holds no credentials."""

    status = "failed"

    @classmethod
    def of(cls, error: BaseException) -> "NightFailed":
        if isinstance(error, BusyError | NightSkipped):
            return NightSkipped(str(error))
        if isinstance(error, SemdistError | OSError):
            return cls(redact(str(error)))
        if not isinstance(error, Exception):
            return cls("It was interrupted. The next run resumes it.")
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {place.filename}, line {place.lineno}: {error}"
        return cls(redact("\n".join([cause, *getattr(error, "__notes__", ())])))

    @property
    def result(self) -> Json:
        return unbuilt(self.status, [str(self)])


class NightSkipped(NightFailed):
    """Another run is building the recipe. That is no fault, so it is neither sent nor logged."""

    status = "skipped"


def unbuilt(status: str, reasons: list[str]) -> Json:
    """The summary of a night that has no build."""
    return {"build": None, "stages": [], "status": status, "reasons": reasons}


@contextmanager
def reported(recipe: Path) -> Iterator[None]:
    """Report a night that is held, fails or is interrupted. Any error becomes a NightFailed."""
    try:
        yield
    except Held as held:
        report(recipe, str(held), held.result)
        raise
    except BaseException as error:
        failure = report_failure(recipe, error)
        raise (failure if isinstance(error, Exception) else error) from None


@contextmanager
def reported_if_overdue(recipe: Path) -> Iterator[None]:
    """Send a notice for each day that a night goes on.

    If it hangs, nothing else would: later nights are skipped, and a schedule does not start them.
    """
    ended = threading.Event()

    def watch() -> None:
        for days in count(1):
            if ended.wait(OVERDUE_SECONDS):
                return
            message = (
                f"A night has run for {24 * days} hours, as {holder()}, and no other can start "
                "before it ends. If its log shows no progress, stop it. The next run resumes it."
            )
            announce(_destination(recipe)[0], "overdue", message)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def report_failure(recipe: Path, error: BaseException) -> NightFailed:
    failure = NightFailed.of(error)
    report(recipe, str(failure), failure.result)
    return failure


def report(recipe: Path, message: str, result: Json) -> None:
    """Make a night known, unless it went well. What cannot be sent or logged is only a warning."""
    status = result["status"]
    if status not in _TITLES and not result.get("stale"):
        return
    name, store = _destination(recipe)
    # First, since the store may be what is away.
    announce(name, status, message)
    if store and result["build"] is None:
        try:
            opened = Store.at(store)
            opened.create()
            opened.history(name).log_failure(status, result["reasons"])
        except (SemdistError, OSError) as error:
            warning = "The night could not be entered in the store's log: %s"
            logging.getLogger(__name__).warning(warning, redact(str(error)))


def announce(name: str, status: str, message: str) -> None:
    # Apprise does not escape a title, so it keeps only characters that are never markup.
    plain = re.sub(r"[^\w.-]+|(?<![^\W_])_|_(?![^\W_])", " ", name)
    title = f"semdist {plain}: {_TITLES.get(status, 'a feed is stale')}"
    send(title, message, failure=status in _TITLES)


def _destination(path: Path) -> tuple[str, str | None]:
    """A recipe's name and store. Those of a bad recipe count only if that store exists."""
    with suppress(Exception):
        recipe = load_recipe(path)
        return recipe.name, recipe.store
    with suppress(ValueError, OSError):
        file = Path(resolve(path))
        top = re.split(r"(?m)^\s*\[", file.read_text("utf-8-sig", "replace"))[0]
        keys = {key: value for key, value in tomllib.loads(top).items() if key in ("name", "store")}
        stated = RecipeFile.parse(keys, "", file.parent)
        root, name = Store.at(stated.store).root, stated.name or file.stem
        if root.exists(MARKER) and name in (root / "recipes").names():
            return name, stated.store
    return path.stem, None
