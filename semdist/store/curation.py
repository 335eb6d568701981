"""What a person decides about builds: promote, roll back, pin and unpin.

Each is one event in the log, so none has to wait for a build that is running.
"""

import re

from semdist.errors import NotFoundError, SemdistError, suggest
from semdist.store.artifact import Json
from semdist.store.history import History
from semdist.store.ledger import Ledger


def resolve(history: History, ledger: Ledger, name: str | None) -> str:
    """The readable build that an id or a pin stands for; the current one for None."""
    build = ledger.current if name is None else ledger.pins.get(name, name)
    if build is None:
        raise NotFoundError(
            f"The recipe '{history.recipe}' has no current build. `semdist builds` lists any "
            "that are held."
        )
    if name is not None and build not in history.builds():
        hint = suggest(name, [*ledger.pins, *list(ledger.last_events)[-5:]])
        raise NotFoundError(f"The recipe '{history.recipe}' has no build '{name}'. {hint}")
    require_unpruned(ledger, build)
    return build


def require_unpruned(ledger: Ledger, build: str) -> None:
    if ledger.status(build) == "pruned":
        when = ledger.last_events[build]["time"]
        raise NotFoundError(
            f"Build {build} was pruned at {when}, so its files are gone. "
            "`semdist pin` keeps a build."
        )


def promote(history: History, name: str | None) -> str:
    """Make a build current: by default the newest, if it is held. Resets the gate's reference."""

    def decide(ledger: Ledger) -> Json:
        unpruned = ledger.unpruned
        if name is None and (
            not unpruned or ledger.status(unpruned[-1]) not in ("held", "rolled back")
        ):
            raise SemdistError(
                f"The newest build of '{history.recipe}' is not held. Name the build to promote."
            )
        return {"event": "promoted", "build": resolve(history, ledger, name or unpruned[-1])}

    event = history.append(decide)
    assert event
    return event["build"]


def roll_back(history: History, name: str | None) -> tuple[str, str]:
    """Return to an earlier current build, by default the last. Returns the old and the new."""

    def decide(ledger: Ledger) -> Json:
        current = resolve(history, ledger, None)
        earlier = [b for b in ledger.promoted if b != current and ledger.status(b) == "replaced"]
        if name is None and not earlier:
            raise SemdistError(
                f"No unpruned build of '{history.recipe}' was current before {current}."
            )
        target = resolve(history, ledger, name or earlier[-1])
        if target == current or target not in ledger.promoted:
            raise SemdistError(
                f"Build {target} is {ledger.status(target)}, and not an earlier current build. "
                "`semdist promote` makes any build current."
            )
        return {"event": "rolled_back", "build": current, "to": target}

    event = history.append(decide)
    assert event
    return event["build"], event["to"]


def pin(history: History, label: str, name: str | None) -> str:
    """Name a build. Until it is unpinned, the name does not move and the build is not pruned."""
    if not re.fullmatch(r"\w[\w.-]*", label) or re.fullmatch("[0-9a-f]{12}", label):
        raise SemdistError(
            f"{label!r} cannot name a pin. Use letters, digits, '.', '_' and '-', and no build id."
        )

    def decide(ledger: Ledger) -> Json | None:
        build = resolve(history, ledger, name)
        if ledger.pins.get(label, build) != build:
            raise SemdistError(
                f"The pin '{label}' already names build {ledger.pins[label]}. Choose another "
                "name, or free this one with `semdist unpin`."
            )
        return None if label in ledger.pins else {"event": "pinned", "build": build, "name": label}

    history.append(decide)
    return history.ledger().pins[label]


def unpin(history: History, label: str) -> str:
    """Give up a pin, so that its build may be pruned. Returns that build."""

    def decide(ledger: Ledger) -> Json:
        if label not in ledger.pins:
            hint = suggest(label, ledger.pins)
            raise NotFoundError(f"The recipe '{history.recipe}' has no pin '{label}'. {hint}")
        return {"event": "unpinned", "build": ledger.pins[label], "name": label}

    event = history.append(decide)
    assert event
    return event["build"]
