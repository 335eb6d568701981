"""Plots of words, phrases and topics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from semdist.errors import SemdistError
from semdist.plots.axes import axes, colour, height_of_rows, plain
from semdist.plots.labels import label_points
from semdist.query.composed import Composed
from semdist.spaces.space import Space
from semdist.spaces.topics.view import TopicSpace
from semdist.store.matrix import dense
from semdist.vectors.columns import cell_text, cells
from semdist.vectors.rows import lengths, unit

MAX_TEXTS = 1000
_NUMBERED = 12


def word_map(
    source: Space | Composed,
    texts: Iterable[str] | Mapping[str, Iterable[str]],
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Words and phrases on the first two principal components of their unit vectors.

    A mapping gives each group a colour. `options`: `model`, its parameters, `relation`.

    >>> word_map(space, {"birds": ["owl", "barn owl"], "boats": ["ship", "sailing boat"]})
    """
    named = texts if isinstance(texts, Mapping) else {"": texts}
    groups = {name: listed_texts(group) for name, group in named.items()}
    labels = [text for group in groups.values() for text in group]
    cosines = _cosines(source, labels, options)
    centred = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    values, directions = np.linalg.eigh(centred)
    values, directions = values[::-1].clip(0), directions[:, ::-1][:, :2]
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    points = directions * np.sqrt(values[:2])

    ax = axes(ax, 7.5, 5.5)
    parts = np.split(points, np.cumsum([len(group) for group in groups.values()])[:-1])
    dots = [
        ax.scatter(part[:, 0], part[:, 1], s=22, color=colour(n)) for n, part in enumerate(parts)
    ]
    if isinstance(texts, Mapping):
        _legend_below(ax, dots, list(groups))
    shares = values[:2] / (values.sum() or 1)
    ax.set(
        title=plain(source.name),
        xlabel=f"first component ({shares[0]:.0%} of the variance)",
        ylabel=f"second component ({shares[1]:.0%})",
        xticks=[],
        yticks=[],
    )
    ax.margins(0.14, 0.08)
    ax.set_aspect("equal", "datalim")
    label_points(ax, points, labels)
    return ax


def _legend_below(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.06)}
    ax.legend(handles, map(plain, names), ncols=min(len(names), 5), frameon=False, **below)


def heatmap(
    source: Space | Composed, texts: Iterable[str], *, ax: Axes | None = None, **options: Any
) -> Axes:
    """The cosine of every two words or phrases. `options`: `model`, its parameters, `relation`.

    >>> heatmap(space, ["owl", "hawk", "ship", "sailing boat"])
    """
    labels = listed_texts(texts)
    cosines = _cosines(source, labels, options)
    side = min(2.8 + 0.3 * len(labels), 16)
    ax = axes(ax, side + 1, side)
    image = ax.imshow(cosines, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="cosine", shrink=0.8)
    names = list(map(plain, labels))
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names)
    ax.set_title(plain(source.name))
    if len(labels) <= _NUMBERED:
        for (row, column), value in np.ndenumerate(cosines):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", size=8, color=ink)
    return ax


def topics(space: Space, k: int = 15, words: int = 7, *, ax: Axes | None = None) -> Axes:
    """The `k` largest topics, each with its share of the text and its most relevant words.

    >>> topics(build.space("topics"), k=10)
    """
    table = require_topics(space).topics(words).nlargest(k, "share")
    ax = axes(ax, 9, height_of_rows(len(table)))
    names = [
        plain(f"{', '.join(top)}  [{topic}]")
        for topic, top in zip(table["topic"], table["words"], strict=True)
    ]
    ax.barh(range(len(table)), 100 * table["share"], tick_label=names)
    ax.set(title=plain(space.name), xlabel="share of the words (%)", ylim=(len(table) - 0.4, -0.6))
    return ax


def require_topics(space: Space) -> TopicSpace:
    if not isinstance(space, TopicSpace):
        raise SemdistError(f"Space {space.name} is {space.artifact.kind}, so it has no topics.")
    return space


def listed_texts(texts: Iterable[str]) -> list[str]:
    (given,) = cells([texts] if isinstance(texts, str) else texts)[1]
    labels = list(map(cell_text, given))
    if "" in labels:
        raise SemdistError(f"Text {labels.index('') + 1} of those to plot is empty. Drop it.")
    return labels


def _cosines(source: Space | Composed, texts: list[str], options: dict[str, Any]) -> np.ndarray:
    if not 2 <= len(texts) <= MAX_TEXTS:
        raise SemdistError(f"A plot takes 2 to {MAX_TEXTS:,} words or texts, not {len(texts):,}.")
    relation = options.pop("relation", None)
    composer = source.composer_of(**options)
    read = []
    for text in texts:
        read.append(composer.checked(text, relation))
    vectors = composer.vectors(read)
    for index in np.flatnonzero(lengths(vectors) == 0):
        raise composer.space.lexicon.zero(texts[index])
    vectors = unit(vectors)
    return dense(vectors @ vectors.T).astype(np.float64).clip(-1, 1)
