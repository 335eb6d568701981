"""What a module of cases needs: `case`, `Race`, and the `Subject` that is timed."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import semdist
from benchmarks.peers import shards_of


@dataclass
class Race:
    """Functions without arguments, which are timed in turn: semdist's, and any peer's.

    calls: how many calls each makes, so that the time of one is shown.
    check: gets both results, and fails if they disagree. What it returns is shown as a note.
    """

    ours: Callable
    theirs: Callable | None = None
    calls: int = 1
    check: Callable | None = None


@dataclass
class Case:
    calls: list[str]
    detail: str
    peer: str
    target: float
    once: bool
    prepare: Callable

    @property
    def name(self):
        return ": ".join(filter(None, [", ".join(self.calls), self.detail]))


CASES = []


def case(calls, detail="", peer="", target=1, once=False):
    """Declare a function from a `Subject` to a `Race`, or to the one function to time.

    calls: the public names that it times, between commas, as `coverage.py` spells them.
    target: how many times as fast as the peer semdist should be.
    once: whether it does not depend on the store, and so is timed only with the first.

    The function itself is not timed. If the build lacks a table that it opens, the case is listed
    as skipped.
    """

    def declare(prepare):
        CASES.append(Case(calls.split(", "), detail, peer, target, once, prepare))
        return prepare

    return declare


def cases_on(open, calls):
    """Declare a case without a peer for each of `calls`, which maps "names: detail" to a function.

    That is timed on what `open` gets from a build.
    """
    for name, call in calls.items():
        names, _, detail = name.partition(": ")
        case(names, detail)(lambda subject, call=call: partial(call, open(subject.build)))


def each(function, *columns):
    """A function that calls `function` on every row of the columns."""
    return lambda: list(map(function, *columns))


def python(*arguments, cwd=None):
    """Run a new Python process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        raise RuntimeError(done.stderr or done.stdout)
    return done.stdout


class Subject:
    """A store, with the tables that `stores.py` names, and inputs that cases share."""

    def __init__(self, store: Path, scratch: Path):
        self.store = store
        self.scratch = scratch

    @property
    def build(self):
        """Opened anew, so that a case's first run finds nothing loaded by another case."""
        return semdist.open(self.store)

    @cached_property
    def gensim(self):
        """The space `skipgram`, as `KeyedVectors`."""
        return self.build.space("skipgram").to_gensim()

    def words(self, count, seed=0):
        """Words drawn from the 30,000 most frequent."""
        frequent = self.build.space("skipgram").words[:30_000]
        return np.random.default_rng(seed).choice(frequent, count).tolist()

    def sentences(self, count):
        """The first sentences of the training text, as written."""
        found = []
        for shard in shards_of(self.build):
            found += shard.sentences(["text"])["text"][: count - len(found)].to_pylist()
            if len(found) == count:
                break
        return found
