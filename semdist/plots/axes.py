"""What all the plots share."""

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


def colour(number: int) -> ColorType:
    return colormaps["tab10"](number % 10)


def plain(text: object) -> str:
    """A label that matplotlib does not read as a formula, whatever dollar signs it has."""
    return str(text).replace("$", r"\$")
