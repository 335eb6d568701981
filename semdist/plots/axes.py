"""What all the plots share."""

from collections.abc import Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.typing import ColorType


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or else new axes of this size in inches, which a notebook shows."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="compressed")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_of_rows(rows: int) -> float:
    return 1.2 + 0.24 * rows


def legend_beside(ax: Axes, entries: Mapping[str, Any], **style: Any) -> None:
    """A legend on the right of the axes. entries: what is drawn, by its name."""
    ax.legend(
        entries.values(), entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **style
    )


def colour(number: int) -> ColorType:
    return colormaps["tab10"](number % 10)


def plain(text: object) -> str:
    """A label that matplotlib does not read as a formula, whatever dollar signs it has."""
    return str(text).replace("$", r"\$")
