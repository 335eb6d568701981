"""One HTML page on a build, which needs no other file and runs no script."""

import base64
import io
import json
import math
import os
from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from semdist import plots
from semdist.errors import SemdistError
from semdist.evaluation.paired import Key, difference
from semdist.evaluation.scores import LOW_COVERAGE
from semdist.files.html import render
from semdist.files.locations import resolve
from semdist.pipeline.tally import Tally
from semdist.plots.axes import height_of_rows
from semdist.plots.results import headline_rows, recorded_loss
from semdist.query.build import Build
from semdist.query.composed import Composed
from semdist.query.language import LanguageModel
from semdist.spaces.space import Space
from semdist.spaces.summary import neighbors_by_word, sample_words
from semdist.spaces.topics.view import TopicSpace
from semdist.store.artifact import Json
from semdist.store.outline import SECTIONS
from semdist.store.words import read_word_table
from semdist.vectors.export import created

_SAMPLE_WORDS = 6
_TOPICS = 30


def write_report(build: Build, path: str | os.PathLike[str]) -> None:
    url = resolve(path)
    if not url.lower().endswith((".html", ".htm")):
        raise SemdistError(f"A report is a web page, so end its name in .html, unlike {url}.")
    page = _page(build).encode()
    with created(url, overwrite=True) as file:
        file.write(page)


def _page(build: Build) -> str:
    provenance, ledger, previous = build.provenance, build.history.ledger(), build.previous()
    spaces = {name: build.space(name) for name in build.names("spaces")}
    models: list[Space | Composed | LanguageModel] = [
        *spaces.values(),
        *map(build.composed, build.names("composed")),
        *map(build.language_model, build.names("language_models")),
    ]
    scores = _scores(build, previous)
    settings = {key: provenance[key] for key in ("recipe", "tuned")}
    return render(
        "report",
        build=build,
        previous=previous,
        status=ledger.status(build.id),
        reasons=ledger.last_events.get(build.id, {}).get("reasons", []),
        sources=_sources(provenance["files"]),
        skipped=provenance["skipped"],
        accounts=[
            {"stage": stage, "unit": unit, **outcome._asdict()}
            for stage, account in provenance["accounts"].items()
            for unit, outcome in Tally(account).by_unit().items()
        ],
        losses=[
            (model.name, _picture(partial(plots.loss, model), 4.2, 2.6))
            for model in models
            if recorded_loss(model)
        ],
        scores=scores,
        low_coverage=LOW_COVERAGE,
        changed_settings=_changed_settings(build, previous) if previous else [],
        changed_tables=_changed_tables(build, previous) if previous else {},
        score_picture=scores
        and _picture(partial(plots.scores, build), 8, height_of_rows(len(scores))),
        neighbours=_neighbours(build),
        topics={
            name: (
                space.matrix.columns,
                space.topics().nlargest(_TOPICS, "share").to_dict("records"),
            )
            for name, space in spaces.items()
            if isinstance(space, TopicSpace)
        },
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )


def _sources(files: list[Json]) -> list[Json]:
    groups = pd.DataFrame(files).groupby(["entry", "role", "format"], sort=False, as_index=False)
    totals = groups.agg(files=("bytes", "size"), bytes=("bytes", "sum"))
    return [{str(key): value for key, value in row.items()} for row in totals.to_dict("records")]


def _scores(build: Build, previous: Build | None) -> list[Json]:
    rows, before = [], previous.headlines if previous else {}
    for row in headline_rows(build.scores).to_dict("records"):
        key = Key(row["model"], row["composition"] or None, row["benchmark"])
        beside: Json = {"previous": math.nan, "change": math.nan, "verdict": ""}
        if key in before:
            new = build.headlines[key]
            change = difference(new, before[key])
            beside |= {"previous": before[key].score, "change": change.difference}
            if change.low > 0 or change.high < 0:
                beside["verdict"] = "better" if new.sign * change.difference > 0 else "worse"
        beside["compared"] = not math.isnan(beside["change"])
        rows.append({**{str(name): value for name, value in row.items()}, **beside})
    return rows


def _changed_tables(build: Build, previous: Build) -> dict[str, list[str]]:
    """By what became of them, the names of both builds' tables."""
    new, old = (
        {f"{section}.{name}" for section in SECTIONS for name in side.names(section)}
        for side in (build, previous)
    )
    same = {name for name in new & old if build.digest(name) == previous.digest(name)}
    fates = {"New": new - old, "Changed": new & old - same, "Removed": old - new, "Same": same}
    return {fate: sorted(names) for fate, names in fates.items() if names}


def _changed_settings(build: Build, previous: Build) -> list[tuple[str, str, str]]:
    """Each key that both recipes have with another value, with its new and its old one."""
    new, old = (
        pd.json_normalize(side.record["recipe"]).to_dict("records")[0] for side in (build, previous)
    )
    spelled = partial(json.dumps, ensure_ascii=False)
    keys = [key for key in new if key in old and new[key] != old[key]]
    return [(str(key), spelled(new[key]), spelled(old[key])) for key in keys]


def _neighbours(build: Build) -> dict[str, dict[str, list[str]]]:
    """By word and then by space."""
    table = read_word_table(build.artifact("vocabulary").folder, "word", "content")
    words = sample_words(table.filter(table["content"])["word"].to_pylist(), _SAMPLE_WORDS)
    found = {name: neighbors_by_word(build.space(name), words) for name in build.names("spaces")}
    rows = {w: {name: nearest[w] for name, nearest in found.items() if w in nearest} for w in words}
    return {word: row for word, row in rows.items() if row}


def _picture(draw: Callable[..., object], width: float, height: float) -> str:
    figure, sink = Figure((width, height), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    # `savefig` would draw it twice.
    FigureCanvasSVG(figure).print_svg(sink, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(sink.getvalue()).decode()}"
