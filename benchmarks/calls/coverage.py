"""The public calls and commands, found by introspection."""

import re
from pathlib import Path

from typer.main import get_command

import semdist
from semdist.cli import app
from semdist.query.build import Build
from semdist.query.comparison import Comparison
from semdist.query.composed import Composed
from semdist.query.counts import Counts
from semdist.query.language import LanguageModel
from semdist.registry import SPACES
from semdist.spaces.space import Space

ROOT = Path(__file__).parents[2]


def public_names():
    """Such as "semdist.open", "plots.loss", "Space.neighbors" and the command "semdist plan".

    A method or property is public if the manual has it as code. A kind of space is listed only
    with those that it adds to its base class.
    """
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    manual = set(re.findall(r"[.`](\w+)", " ".join(page.read_text() for page in pages)))
    for name in SPACES.built_in:
        SPACES.get(name)
    members = {
        kind: dir(kind) for kind in (Build, Comparison, Composed, Counts, LanguageModel, Space)
    }
    members |= {kind: set(dir(kind)) - set(dir(kind.__base__)) for kind in _subclasses(Space)}
    return {
        *(f"semdist {command}" for command in get_command(app).commands),
        *(f"semdist.{name}" for name in semdist.__all__ if callable(getattr(semdist, name))),
        *(f"plots.{name}" for name in manual.intersection(semdist.plots.__all__)),
        *(
            f"{kind.__name__}.{name}"
            for kind, names in members.items()
            for name in manual.intersection(names)
            if not name.startswith("_")
        ),
    }


def _subclasses(kind):
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
