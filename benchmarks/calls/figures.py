"""Plots, each drawn and saved as an image."""

import io

from matplotlib import pyplot

from benchmarks.calls.case import cases_on
from semdist import plots

TEXTS = ["war", "army", "navy", "civil war", "peace", "treaty", "tax", "public debt", "money"]
PLOTS = {
    "word_map": lambda build: plots.word_map(build.space("svd"), TEXTS),
    "word_map: 200 words": lambda build: plots.word_map(
        build.space("svd"), build.space("svd").words[200:400]
    ),
    "heatmap": lambda build: plots.heatmap(build.space("svd"), TEXTS),
    "scores": plots.scores,
    "ratings": lambda build: plots.ratings(build, "svd", "wordsim353"),
    "history": plots.history,
    "loss": lambda build: plots.loss(build.space("skipgram")),
    "topics": lambda build: plots.topics(build.space("topics")),
    "topics_over_time": lambda build: plots.topics_over_time(build.space("topics"), "year"),
    "word_path": lambda build: plots.word_path(build.space("eras"), "power"),
    "similarity_over_time": lambda build: plots.similarity_over_time(
        build.space("eras"), "power", ["authority", "military"]
    ),
}


def saving(plot):
    def save(build):
        plot(build).figure.savefig(io.BytesIO())
        pyplot.close()

    return save


cases_on(lambda build: build, {f"plots.{name}": saving(plot) for name, plot in PLOTS.items()})
