"""Plots of words and topics through time, or across other groups of documents."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_bool_dtype, is_string_dtype

from semdist.corpus.groups import label_text
from semdist.errors import SemdistError
from semdist.plots.axes import axes, colour, legend_beside, plain
from semdist.plots.labels import label_points
from semdist.plots.words import listed_texts, require_topics
from semdist.spaces.sliced.view import SlicedSpace, content_neighbors
from semdist.spaces.space import Space
from semdist.spaces.topics.view import RELEVANCE
from semdist.vectors.rows import paired_cosines, unit

# A cosine is drawn hollow if either word has fewer uses than this, since noise then lowers it.
FEW_USES = 30
_PATH_STEPS = 8
_MARKED = 40


def word_path(space: Space, word: str, k: int = 5, *, ax: Axes | None = None) -> Axes:
    """A word's path through the slices, among the `k` nearest words in each.

    Each neighbour has the colour of the slice in which it is nearest, and its vector from there.
    The plane is the one in which the word itself moves most. Of many slices, eight are drawn.

    >>> word_path(eras, "power")
    """
    space = _sliced(space)
    counts, vectors = space.vectors_of(word)
    if len(held := np.flatnonzero(~np.isnan(vectors[:, 0]))) < 2:
        raise _too_rare(space, word, counts, "two slices")
    held = held[np.linspace(0, len(held) - 1, min(len(held), _PATH_STEPS)).round().astype(int)]
    found = []
    for step, number in enumerate(held):
        own = space.slice(space.slices[number])
        found += [
            (cosine, near, step, own[near])
            for near, cosine in content_neighbors(own, word, k).to_numpy()
        ]
    table = pd.DataFrame(found, columns=["cosine", "word", "step", "vector"])
    table = table.sort_values("cosine", ascending=False, kind="stable").drop_duplicates("word")
    path = unit(vectors[held])
    points = _plane(
        path, counts[held], unit(np.reshape(table["vector"].tolist(), (-1, path.shape[1])))
    )

    ax, ordered = axes(ax, 9, 6), space.info["ordered"]
    shades = colormaps["plasma"](np.linspace(0, 0.78, len(held)))
    inks: list[Any] = [tuple(shades[n]) if ordered else colour(n) for n in range(len(held))]
    inks += [inks[step] for step in table["step"]]
    sizes = [55] * len(held) + [12] * len(table)
    ax.scatter(points[:, 0], points[:, 1], s=sizes, color=inks, zorder=3)
    for start, end in pairwise(points[: len(held)] if ordered else []):
        arrow = {"arrowstyle": "-|>", "color": "0.55", "shrinkA": 6, "shrinkB": 6}
        ax.annotate("", tuple(end), tuple(start), arrowprops=arrow)
    ax.set(title=plain(f"“{word}” by {space.artifact.settings['by']}"), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.margins(0.2, 0.08)
    names = _names(space)
    texts = label_points(ax, points, [*(names[n] for n in held), *table["word"]], len(held))
    for text, ink in zip(texts, inks, strict=True):
        text.set_color(ink)
    return ax


def _plane(path: np.ndarray, counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Both sets' rows on their first two principal components, which mostly the path decides.

    counts: the uses behind each of its steps. A step with few is mostly noise, and counts for less.
    """
    points = np.vstack([path, others]) - path.mean(axis=0)
    weights = np.r_[counts / (counts + 2 * FEW_USES), np.full(len(others), 0.15)]
    directions = np.linalg.svd(points * weights[:, None], full_matrices=False)[2][:2]
    points = np.pad(points @ directions.T, [(0, 0), (0, 2 - len(directions))])
    # The path starts on the left.
    return points * np.where(points[0] > 0, -1, 1)


def similarity_over_time(
    space: Space, word: str, others: str | Iterable[str], *, ax: Axes | None = None
) -> Axes:
    """A word's cosine with each of some others, slice by slice.

    There is no point where either is too rare, and a hollow one where either has under 30 uses.

    >>> similarity_over_time(eras, "power", ["authority", "electric", "military"])
    """
    space, lines = _sliced(space), {}
    counts, vectors = space.vectors_of(word)
    if np.isnan(vectors).all():
        raise _too_rare(space, word, counts, "a slice")
    if not (found := {other: space.vectors_of(other) for other in listed_texts(others)}):
        raise SemdistError(f"Name one or more words to compare {word!r} with.")
    ax, ordered = axes(ax, 8.5, 4.2), space.info["ordered"]
    names = _names(space) if space.artifact.settings["edges"] else space.slices
    x = _positions(ax, pd.Series(names), space.artifact.settings["by"])
    for number, (other, (uses, theirs)) in enumerate(found.items()):
        cosines, ink = paired_cosines(vectors, theirs), colour(number)
        style: dict[str, Any] = {"color": ink, "markersize": 6 if len(x) <= _MARKED else 3}
        name = plain(other) + " (too rare)" * bool(np.isnan(cosines).all())
        (lines[name],) = ax.plot(x, cosines, "o-" if ordered else "o", **style)
        few = np.minimum(counts, uses) < FEW_USES
        ax.plot(x[few], cosines[few], "o", markerfacecolor="white", **style)
    ax.set(title=plain(f"Similarity to “{word}”"), ylabel="cosine")
    legend_beside(ax, lines)
    return ax


def topics_over_time(
    space: Space,
    by: str,
    topics: int | Iterable[int] | None = None,
    *,
    edges: Sequence[Any] | None = None,
    words: int = 4,
    ax: Axes | None = None,
) -> Axes:
    """Topics' `prevalence` with its 95% interval: these, or the six whose shares vary most.

    >>> topics_over_time(build.space("topics"), "year", edges=range(1800, 2020, 20))
    """
    space = require_topics(space)
    table = space.prevalence(by, edges=edges)
    field = str(table.columns[0])
    if (table := table.dropna(subset=field)).empty:
        raise SemdistError(f"No training document has a value of {field}. Choose another field.")
    if topics is None:
        topics = table.groupby("topic")["share"].std(ddof=0).nlargest(6).index
    chosen = list(topics) if isinstance(topics, Iterable) else [topics]
    names = {n: space.top_words(n, words, relevance=RELEVANCE)["word"] for n in chosen}
    ax, lines = axes(ax, 11, 4.5), {}
    values = table[field].drop_duplicates()
    x = _positions(
        ax, values, f"{field}, at the start of each period" if edges is not None else field
    )
    for number, topic in enumerate(chosen):
        own, ink = table[table["topic"] == topic], colour(number)
        share, low, high = (100 * own[column].to_numpy() for column in ("share", "low", "high"))
        if _is_ordered(values):
            ax.fill_between(x, low, high, color=ink, alpha=0.15, linewidth=0)
            (line,) = ax.plot(x, share, "o-" if len(x) <= _MARKED else "-", color=ink, markersize=3)
        else:
            # Side by side, so that the intervals do not hide each other.
            beside = x + 0.6 * ((number + 0.5) / len(chosen) - 0.5)
            ax.vlines(beside, low, high, color=ink, alpha=0.5)
            (line,) = ax.plot(beside, share, "o", color=ink, markersize=4)
        lines[plain(f"{', '.join(names[topic])}  [{topic}]")] = line
    ax.set(title=plain(space.name), ylabel="share of the words (%)", ylim=(0, None))
    legend_beside(ax, lines)
    return ax


def _sliced(space: Space) -> SlicedSpace:
    if not isinstance(space, SlicedSpace):
        raise SemdistError(
            f"Space {space.name} has no slices. Pass a whole [spaces] table whose model is sliced."
        )
    return space


def _too_rare(space: SlicedSpace, word: str, counts: np.ndarray, needed: str) -> SemdistError:
    return SemdistError(
        f"{word!r} is too rare to plot: it needs min_count = {space.artifact.settings['min_count']}"
        f" uses in {needed} of space {space.name}, and its highest counts are "
        f"{' and '.join(map(str, np.sort(counts)[:-3:-1]))}. Build longer slices, with `edges`."
    )


def _names(space: SlicedSpace) -> list[str]:
    """Each slice's value, or the range of its values."""
    ends = space.sizes[["first", "last"]].astype(object).to_numpy()
    return [" – ".join(dict.fromkeys(map(label_text, pair))) for pair in ends]


def _is_ordered(values: pd.Series) -> bool:
    return not (is_string_dtype(values) or is_bool_dtype(values))


def _positions(ax: Axes, values: pd.Series, label: str) -> np.ndarray:
    """Where values lie on the x axis: numbers and dates at their places, and others in a row."""
    ax.set_xlabel(plain(label))
    ax.grid(axis="y", alpha=0.3)
    if _is_ordered(values):
        if values.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        return values.to_numpy()
    names = [plain(label_text(value)) for value in values][:: (step := -(-len(values) // _MARKED))]
    crowded = len(names) * max(map(len, names)) > 70
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(values), step), names, **(slant if crowded else {}))
    return np.arange(len(values))
