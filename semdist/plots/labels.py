"""Placing labels beside points, so that they cover each other least."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from semdist.plots.axes import plain

_NEAR = 5
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])
# Where a label may stand, in points from its dot, in order of preference.
_OFFSETS = np.vstack([far * _SIDES for far in (_NEAR, 14, 26)])
# How it is then aligned, by the sign of its offset.
_ACROSS = {1: "left", 0: "center", -1: "right"}
_UPRIGHT = {1: "bottom", 0: "center", -1: "top"}
_LEADER = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.6, "shrinkA": 0}


def label_points(ax: Axes, points: np.ndarray, labels: list[str], bold: int = 0) -> list[Text]:
    """Put each label on the side of its point where it covers least, with a line if that is far.

    bold: how many of the first stand out.
    """
    figure = ax.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    pixels, scale = ax.transData.transform(points), figure.dpi / 72
    # Each box is its lower left corner and its upper right one.
    taken = np.hstack([pixels - 3 * scale, pixels + 3 * scale])
    texts: list[Text] = []
    for point, pixel, label in zip(map(tuple, points), pixels, labels, strict=True):
        text = ax.annotate(plain(label), point, (0, 0), textcoords="offset points", size=9)
        if len(texts) < bold:
            text.set(weight="bold", size=10)
        texts.append(text)
        size = text.get_window_extent().size
        low = pixel + scale * _OFFSETS + size * (np.sign(_OFFSETS) - 1) / 2
        boxes = np.hstack([low, low + size])
        best = int(_overlaps(boxes, taken).argmin())
        taken = np.vstack([taken, boxes[best]])
        dx, dy = _OFFSETS[best]
        text.set(position=(dx, dy), ha=_ACROSS[np.sign(dx)], va=_UPRIGHT[np.sign(dy)])
        text.set_in_layout(False)
        if max(abs(dx), abs(dy)) > _NEAR:
            ax.annotate("", point, (dx, dy), textcoords="offset points", arrowprops=_LEADER)
    return texts


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each box has in common with all the others."""
    left, bottom, right, top = boxes.T[:, :, None]
    widths = np.minimum(right, others[:, 2]) - np.maximum(left, others[:, 0])
    heights = np.minimum(top, others[:, 3]) - np.maximum(bottom, others[:, 1])
    return (widths.clip(0) * heights.clip(0)).sum(axis=1)
