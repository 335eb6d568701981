"""What a build and a space show of themselves in a notebook."""

from collections.abc import Sequence

import numpy as np

from semdist.query.build import SECTIONS, Build
from semdist.query.leaders import leaders
from semdist.query.pages import render
from semdist.query.space import Space


def build_html(build: Build) -> str:
    tables = [
        (f"build.{opener}({name!r})", _contents(build, f"{section}.{name}"))
        for section, opener in SECTIONS.items()
        for name in build.names(section)
    ]
    return render("build", build=build, tables=tables, best=leaders(build.headlines.values()))


def _contents(build: Build, stage: str) -> str:
    artifact = build.artifact(stage)
    kind = artifact.info.get("function", {}).get("model", artifact.kind)
    if layout := artifact.info.get("vectors"):
        rows = sum(size for _, size in layout["parts"])
        return f"{kind}: {rows:,} vectors of {layout['columns']:,} dimensions" if rows else kind
    if shape := artifact.info.get("shape"):
        return f"{shape[0]:,} words by {shape[1]:,} contexts"
    return kind


def space_html(space: Space) -> str:
    return render("space", space=space, samples=nearest_words(space, spread(space.words, 5)))


def spread(words: Sequence[str], count: int) -> list[str]:
    """A few words from a list by frequency: neither the commonest, if it is long, nor rare ones."""
    last = min(len(words), 3000)
    places = np.geomspace(max(1, last / 15), max(1, last), count).astype(int) - 1
    return [words[place] for place in np.unique(places)] if words else []


def nearest_words(space: Space, words: list[str], k: int = 8) -> dict[str, list[str]]:
    """The neighbours of those `words` that have any."""
    if space.artifact.folder.is_left_out("vectors/"):
        return {}
    found = space.neighbors(words, k).loc[lambda rows: rows["problem"] == ""]
    return {str(word): own.tolist() for word, own in found.groupby("query", sort=False)["word"]}
