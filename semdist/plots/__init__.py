"""Figures in a line. Each function draws on `ax`, or on a new figure, and returns the axes.

>>> semdist.plots.word_map(space, ["owl", "hawk", "barn owl", "ship"]).figure.savefig("map.png")
"""

from semdist.plots.change import similarity_over_time, topics_over_time, word_path
from semdist.plots.results import history, loss, ratings, scores
from semdist.plots.words import heatmap, topics, word_map

__all__ = [
    "heatmap",
    "history",
    "loss",
    "ratings",
    "scores",
    "similarity_over_time",
    "topics",
    "topics_over_time",
    "word_map",
    "word_path",
]
