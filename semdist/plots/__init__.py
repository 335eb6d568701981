"""Figures in a line. Each function draws on `ax`, or on a new figure, and returns the axes.

>>> semdist.plots.word_map(space, ["owl", "hawk", "barn owl", "ship"]).figure.savefig("map.png")
"""

from semdist.plots.axes import height_of_rows
from semdist.plots.results import headline_rows, history, loss, ratings, scores
from semdist.plots.words import heatmap, topics, word_map

__all__ = [
    "headline_rows",
    "heatmap",
    "height_of_rows",
    "history",
    "loss",
    "ratings",
    "scores",
    "topics",
    "word_map",
]
