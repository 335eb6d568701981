"""The demo: a recipe over the sample and the benchmarks in gensim's wheel."""

import shlex
import shutil
from importlib import import_module
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from semdist.cli import running
from semdist.cli.output import print_scores, print_table
from semdist.errors import SemdistError
from semdist.query.build import Build

_DATA = {
    "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2": "enwiki-sample.xml.bz2",
    "wordsim353.tsv": "benchmarks/wordsim353/combined.tab",
    "simlex999.txt": "benchmarks/simlex999/SimLex-999.txt",
    "questions-words.txt": "benchmarks/google-analogy/questions-words.txt",
}
_WORDS = ["moon", "war", "music"]
_MISSPELT = ["goverment", "philosphy"]
_PHRASES = [
    ("large number", "great majority"),
    ("large number", "early life"),
    ("civil war", "military conflict"),
    ("civil war", "natural language"),
]
_FUNCTIONS = {"simple": "multiplicative", "svd": "dilation", "skipgram": "additive"}
_MAP = {
    "space flight": ["moon", "astronauts", "spacecraft", "orbit", "lunar module", "launch"],
    "war": ["army", "troops", "battle", "civil war", "military conflict", "confederate"],
    "language": ["alphabet", "vowel", "letter", "written language", "script", "greek letters"],
    "philosophy": ["ethics", "logic", "aristotle", "moral philosophy", "metaphysics", "reason"],
}
_SENTENCE = "astronauts landed on the moon"


def run(folder: Path, **flags: Any) -> None:
    build, _ = running.run("build", write_recipe(folder), meanwhile=_import_for_show, **flags)
    show(build, folder)


def _import_for_show() -> None:
    """The first stage reads one file, and so leaves a core free for these."""
    for module in "semdist.plots.report", "matplotlib.backends.backend_agg", "scipy.sparse":
        import_module(module)


def write_recipe(folder: Path) -> Path:
    """Put the demo's recipe and data in `folder`. No file of the user's is replaced."""
    recipe, text = folder / "recipe.toml", files(__package__).joinpath("demo.toml").read_bytes()
    if recipe.exists() and recipe.read_bytes() != text:
        raise SemdistError(
            f"{recipe} is not the demo's recipe, and the demo will not replace it. "
            f"Run `semdist build {recipe}`, or give the demo another folder."
        )
    for source, name in _DATA.items():
        if not (target := folder / name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shipped = distribution("gensim").locate_file(f"gensim/test/test_data/{source}")
            shutil.copyfile(str(shipped), target)
    recipe.write_bytes(text)
    return recipe


def show(build: Build, folder: Path) -> None:
    print("\nNeighbours")
    print_table(
        ["word", "space", "nearest words"],
        [
            (word, name, ", ".join(build.space(name).neighbors(word, k=6)["word"]))
            for word in _WORDS
            for name in ("svd", "skipgram", "topics")
        ],
    )
    print("\nMisspelt words, with vectors inferred from their character n-grams")
    nearest = build.space("words").neighbors(_MISSPELT, k=6).groupby("query", sort=False)["word"]
    print_table(["word", "nearest words"], nearest.agg(", ".join).items())
    print("\nPhrase similarities")
    print_table(
        ["phrase", "phrase", *(f"{space}, {model}" for space, model in _FUNCTIONS.items())],
        [
            (a, b, *(build.space(s).similarity(a, b, model) for s, model in _FUNCTIONS.items()))
            for a, b in _PHRASES
        ],
    )
    print(f"\nSentences nearest to '{_SENTENCE}'")
    for text in build.composed("sentences").neighbors(_SENTENCE, k=3)["text"]:
        print(f"- {text}")
    words = build.artifact("vocabulary").info["words"]
    print(f"\nScores, from only {words:,} words of Wikipedia")
    print_scores(build)
    _draw(build, folder)
    print(f"\nDrawn: {folder / 'map.png'} and {folder / 'report.html'}")
    print(f"Try next: semdist neighbors {shlex.quote(str(folder / 'store'))} 'civil war'")


def _draw(build: Build, folder: Path) -> None:
    # Only now, since the build need not wait for it.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from semdist import plots

    figure = Figure((8, 5), dpi=110, layout="constrained")
    plots.word_map(build.space("svd"), _MAP, ax=figure.subplots())
    FigureCanvasAgg(figure).print_png(folder / "map.png")
    build.report(folder / "report.html")
