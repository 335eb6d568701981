"""Plots of scores and of training."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from semdist.errors import NotFoundError, SemdistError, suggest
from semdist.evaluation.metrics import correlation_draws
from semdist.evaluation.rated import RatedPairs
from semdist.evaluation.scores import LOW_COVERAGE
from semdist.plots.axes import axes, colour, height_of_rows, legend_beside, plain
from semdist.query.build import Build
from semdist.query.composed import Composed
from semdist.query.language import LanguageModel
from semdist.registry import BENCHMARKS
from semdist.spaces.space import Space
from semdist.store.artifact import Json


def headline_rows(
    table: pd.DataFrame, benchmarks: str | Iterable[str] | None = None
) -> pd.DataFrame:
    """The headline scores of a table like `build.scores`, by benchmark.

    Each gets a `label`, and a `caveat` that says so if its coverage is low.
    """
    rows = table[table["subset"] == "all"].fillna({"composition": ""})
    rows = rows.assign(token_coverage=rows.get("token_coverage", np.nan))
    known = list(dict.fromkeys(rows["benchmark"]))
    asked = [benchmarks] if isinstance(benchmarks, str) else benchmarks
    names = known if asked is None else list(asked)
    for name in names:
        if name not in known:
            raise NotFoundError(f"There are no scores on '{name}'. {suggest(name, known)}")
    rows = rows[rows["benchmark"].isin(names)]
    labels = [
        ", ".join(filter(None, pair))
        for pair in zip(rows["model"], rows["composition"], strict=True)
    ]
    caveats = list(map(_caveat, rows["coverage"], rows["token_coverage"]))
    return rows.assign(label=labels, caveat=caveats).sort_values(
        "benchmark", key=lambda column: column.map(names.index), kind="stable"
    )


def _caveat(items: float, tokens: float) -> str:
    shares = {"items": items, "tokens": tokens}
    return ", ".join(f"{s:.0%} of {unit}" for unit, s in shares.items() if s < LOW_COVERAGE)


def scores(
    build: Build, benchmarks: str | Iterable[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each model's headline scores, with their 95% intervals.

    A score over less than 80% of the items or of their tokens has an open marker, and that share.
    Perplexities share no scale with the rest, so they are drawn only if asked for or alone.

    >>> scores(build, ["wordsim353", "simlex999"])
    """
    rows = _scored(build, build.scores, benchmarks)
    groups = rows.groupby("benchmark", sort=False)
    ax = axes(ax, 8, height_of_rows(len(rows)))
    heights = np.arange(len(rows)) + 0.8 * groups.ngroup().to_numpy()
    for number, (_, group) in enumerate(groups):
        at = heights[groups.ngroup().to_numpy() == number]
        ax.hlines(at, group["low"], group["high"], color=colour(number))
        ax.plot(group["score"], at, "o", color=colour(number), markersize=4.5)
        low = (group["caveat"] != "").to_numpy()
        ax.plot(group["score"][low], at[low], "o", color=colour(number), ms=4.5, mfc="white")
        side = ax.get_yaxis_transform()
        ax.text(
            1.01,
            at.mean(),
            plain(group["benchmark"].iloc[0]),
            transform=side,
            color=colour(number),
            va="center",
        )
    pairs = zip(rows["label"], rows["caveat"], strict=True)
    ax.set_yticks(heights, [plain(f"{a} ({b})" if b else a) for a, b in pairs], size=9)
    ax.set(xlabel=f"{_metrics(rows)}, with 95% interval", ylim=(heights[-1] + 0.8, -0.8))
    ax.grid(axis="x", alpha=0.3)
    return ax


def history(build: Build, benchmark: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each model's headline score on one benchmark (the first by default), build by build.

    A build that the gate held, or that was rolled back, has an open marker. A score over less than
    80% of the items or of their tokens is crossed.

    >>> history(semdist.open("store"), "wordsim353")
    """
    table = build.score_history()
    builds = table.drop_duplicates("build")
    rows = _scored(build, table, benchmark)
    rows = rows[rows["benchmark"] == rows["benchmark"].iloc[0]]
    position = {id: number for number, id in enumerate(builds["build"])}
    ax, lines, crosses = axes(ax, 8, 4.2), {}, None
    models = rows.groupby("label", sort=False)
    for number, (label, series) in enumerate(models):
        # Side by side, so that the intervals do not hide each other.
        x = series["build"].map(position) + 0.3 * ((number + 0.5) / len(models) - 0.5)
        ink = colour(number)
        ax.vlines(x, series["low"], series["high"], color=ink, alpha=0.25)
        (lines[plain(label)],) = ax.plot(
            x, series["score"], "-" + "osD^v"[number // 10 % 5], color=ink
        )
        refused = series["status"].isin(["held", "rolled back"])
        ax.plot(x[refused], series["score"][refused], "o", color=ink, markerfacecolor="white")
        if (low := series["caveat"] != "").any():
            (crosses,) = ax.plot(x[low], series["score"][low], "x", color="black", markersize=9)
    if crosses:
        lines[f"coverage under {LOW_COVERAGE:.0%}"] = crosses
    shown = builds.iloc[:: -(-len(builds) // 8)]
    ticks = [
        f"{when:%Y-%m-%d}\n{id[:6]}"
        for when, id in zip(shown["created"], shown["build"], strict=True)
    ]
    ax.set_xticks(shown["build"].map(position), ticks, size=8)
    ax.set(
        title=plain(f"{build.recipe}: {rows['benchmark'].iloc[0]}"),
        ylabel=_metrics(rows),
        xlim=(-0.5, len(builds) - 0.5),
    )
    legend_beside(ax, lines, fontsize=9)
    return ax


def ratings(
    build: Build,
    model: str,
    benchmark: str,
    composition: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A model's predictions against people's mean ratings, with a dot for each covered item.

    The correlation in the title is that of the dots. Where a headline is over single ratings, it
    is therefore the higher figure of the subset "means". Parts that are scored apart get colours.

    >>> ratings(build, "svd", "wordsim353")
    >>> ratings(build, "simple", "ml2010", "multiplicative")
    """
    items = build.predictions(model, benchmark, composition)
    if "rating" not in items:
        raise SemdistError(f"The benchmark {benchmark} has no ratings to plot.")
    rated = items.dropna(subset="rating")
    headline, scorer = build.headline(model, benchmark, composition), BENCHMARKS.find(benchmark)
    of_means = "test" in rated and rated["test"].map(len).max() > 1
    metric = "pearson" if headline.metric == "pearson" and not of_means else "spearman"
    everything = {"all": np.arange(len(rated))}
    groups = scorer.groups(rated) if isinstance(scorer, RatedPairs) else everything
    ax = axes(ax, 5.5 if len(groups) == 1 else 7, 4.5)
    figures, parts, covered = [], {}, rated["prediction"].notna().sum()
    for number, (name, rows) in enumerate(groups.items()):
        dots = rated.iloc[rows].dropna(subset="prediction")
        x, y = dots["rating"].to_numpy(float), dots["prediction"].to_numpy(float)
        figures.append(correlation_draws(metric, y, x, np.arange(len(x)), None)[0])
        alpha, label = min(0.7, 25 / np.sqrt(covered + 1)), plain(f"{name} {figures[-1]:.2f}")
        parts[label] = ax.scatter(x, y, s=12, color=colour(number), alpha=alpha, linewidths=0)
    figure = f"{metric}{'_of_means' * int(of_means)} {pd.Series(figures).mean():.3f}"
    if len(groups) > 1:
        figure += f" (mean of {pd.Series(figures).count()})"
        legend_beside(ax, parts, fontsize=9)
    pairs = f"{covered:,} of {len(rated):,} {'pairs' if 'first' in items else 'ratings'}"
    title = f"{headline.key}\n{figure}\n{pairs}"
    own = headline_rows(build.scores, benchmark).set_index(["model", "composition"])
    if caveat := own["caveat"][model, headline.key.composition or ""]:
        title += f"\nlow coverage: {caveat}"
    ax.set(title=plain(title), xlabel="people's mean rating", ylabel="model's prediction")
    return ax


def recorded_loss(model: Space | Composed | LanguageModel) -> Json | None:
    """A curve like a space's `info["loss"]`; None unless the model was trained by steps."""
    if isinstance(model, Space):
        return model.info.get("loss")
    trained = model.fitted if isinstance(model, Composed) else model.artifact
    if not (trained and (reports := trained.info.get("epochs"))):
        return None
    steps = np.arange(1, len(reports) + 1) / trained.info.get("parts", 1)
    values = [report["loss"] for report in reports]
    return {"name": "training loss", "unit": "epoch", "steps": steps, "values": values}


def loss(space: Space | Composed | LanguageModel, *, ax: Axes | None = None) -> Axes:
    """What a trained space, network or neural language model minimised, as training went on.

    >>> loss(build.space("skipgram"))
    """
    if not (curve := recorded_loss(space)):
        raise SemdistError(
            f"{space.name} recorded no loss. Only models that train by steps do. If it is "
            "one of those, build again."
        )
    ax = axes(ax, 5.5, 3.5)
    ax.plot(
        curve["steps"],
        curve["values"],
        marker="o" if len(curve["steps"]) <= 30 else "",
        markersize=4,
    )
    ax.set(title=plain(space.name), xlabel=curve["unit"])
    ax.set_ylabel(curve["name"], wrap=True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def _scored(
    build: Build, table: pd.DataFrame, benchmarks: str | Iterable[str] | None
) -> pd.DataFrame:
    if (rows := headline_rows(table, benchmarks)).empty:
        raise SemdistError(f"Build {build.id} has no scores. Add [evaluation] to its recipe.")
    bounded = rows[rows["metric"] != "perplexity"]
    return bounded if benchmarks is None and len(bounded) else rows


def _metrics(rows: pd.DataFrame) -> str:
    names = rows["metric"].unique()
    return " or ".join(names) if len(names) <= 3 else "each benchmark's own metric"
