"""The errors and warnings that users are meant to read."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from inspect import signature


class SemdistError(ValueError):
    """A mistake that the user can mend. Its message names the cause and the remedy."""


class NotFoundError(SemdistError, KeyError):
    """A word, table or build that is not there."""

    # KeyError would print the message in quotes.
    __str__ = ValueError.__str__


class StorageError(SemdistError):
    """A disk or an object store that is full, forbidden or away."""


class BusyError(SemdistError):
    """A recipe that another run is building."""


class DamagedError(SemdistError):
    """A file in the store that is not as it was written."""

    @classmethod
    def of(cls, url: str) -> "DamagedError":
        return cls(f"{url} is damaged. Run `semdist verify` on its store, and then build again.")


class UnreadableError(SemdistError):
    """Corpus files that cannot be read. It stops a build, and holds a night.

    reasons: one for each file. strays: the URLs of those that are sound, but hold other data.
    """

    def __init__(self, reasons: Sequence[str], strays: Sequence[str] = ()) -> None:
        super().__init__(reasons, strays)
        self.reasons, self.strays = list(reasons), list(strays)

    def __str__(self) -> str:
        shown = self.reasons[:10]
        if more := len(self.reasons) - len(shown):
            shown.append(f"{more:,} more files cannot be read.")
        offer = 'To leave a file out, name it in [corpus] exclude, as in exclude = ["NAME"].'
        return ("\n" if len(shown) > 1 else " ").join([*shown, offer])


class UnknownWordsWarning(UserWarning):
    """A text was composed without some of its words."""


class InferredWordsWarning(UserWarning):
    """Some words are not in a space, and got vectors from their character n-grams."""


def require_arguments(
    call: Callable[..., object], keywords: Iterable[str], parameters: Sequence[str] = ()
) -> None:
    """Refuse a call's further keywords, but for its model's `parameters`, and list its own."""
    for name in (name for name in keywords if name not in parameters):
        own = [a.name for a in signature(call).parameters.values() if a.kind is not a.VAR_KEYWORD]
        close = get_close_matches(name, [*own, *parameters], n=1)
        raise SemdistError(
            f"{call.__name__} has no argument '{name}'. "
            + (f"Did you mean '{close[0]}'? " if close else "")
            + f"It takes {', '.join(own)}"
            + (f", and the model's parameters: {', '.join(parameters)}." if parameters else ".")
        )


def listed(words: Iterable[str], most: int = 10) -> str:
    """The distinct words in quotes, or the first few and how many more."""
    distinct = list(dict.fromkeys(words))
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(f"{word!r:.60}" for word in distinct[:most]) + more


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of a few known names, or lists them all."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
