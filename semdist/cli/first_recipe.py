"""`semdist init`: a first recipe, whose models suit the corpus's size."""

import glob
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from semdist.cli.output import report_skipped
from semdist.cli.samples import document_counts, find, format_counts, language_of, sample
from semdist.corpus.ingest.reader import Reader
from semdist.corpus.ingest.readings import Readings
from semdist.corpus.ingest.survey import guess_words
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.sources.hashes import Found
from semdist.errors import SemdistError, UnreadableError
from semdist.files.locations import relative, resolve

SMALL_WORDS = 10_000_000
"""With less text, an SVD of counts is used. At 2M words it beats skip-gram, and at 65M it loses."""
_UNSAMPLED_WORDS = 1_000_000
# Skip-gram needs about this many words of training, in as many epochs as that takes.
_TRAINED_WORDS, _FEWEST_EPOCHS = 100_000_000, 5
_DIMENSIONS = 300

_LANGUAGE_NOTE = "picks stop words and sentence rules"
_OFFERED = {
    "lowercase": "true",
    "numbers": '"keep"  # or "replace", by <NUM>',
    "punctuation": '"drop"  # or "keep"',
    "encoding": '"utf-8"',
    "max_words": "10_000_000  # train on a sample",
    "held_out": "{ dev = 50000, test = 50000 }  # words that no model trains on",
}

_RECIPE = """\
# `semdist plan` shows what this recipe would build, and `semdist build` builds it.
store = "store"

[corpus]
{corpus}
[vocabulary]
min_count = {min_count}  # rarer words get a vector only from their spelling

{source}
[spaces.words]  # the word vectors to use: rare and misspelt words have one too
model = "subword"
space = "{name}"

[composed.sentences]  # a vector for any text
space = "words"
model = "whitened"
{mark}units = "sentences"  # store the corpus's own, to search them; about 3 kB each

[retention]  # `semdist nightly` prunes every other build, unless it is pinned
keep = 3  # the newest builds
days = 7  # and those that were current or held in this many days

# [evaluation]  # English benchmarks, downloaded once
# benchmarks = ["wordsim353", "simlex999", "stsbenchmark"]
"""
_SVD = """\
[counts.window5]
window = 5  # words on each side, inside the sentence
distance = "linear"  # nearer words count more; "flat" gives plain counts
sample = {sample}  # words more frequent than this share are thinned out; 0 keeps all

[spaces.svd]  # past ten million words, the model "skipgram" does better
model = "svd"
counts = "window5"
weighting = "ppmi"
smoothing = 0.75  # rare contexts weigh less
dimensions = {dimensions}
core = 30_000  # the most frequent words and contexts decide the axes; all words get a vector
"""
_SKIPGRAM = """\
[spaces.skipgram]
model = "skipgram"
dimensions = {dimensions}
epochs = {epochs}  # the less text, the more passes it needs
"""


def write(recipe: Path, paths: list[str], settings: dict[str, Any]) -> None:
    if recipe.exists():
        raise SemdistError(f"{recipe} exists. Remove it, or name another file with --output.")
    folder = Path(resolve(recipe)).parent
    files, skipped, reader = _find_texts(paths, settings, folder)
    notes = {}
    if reader.assumes_english and (language := language_of(files, reader)):
        settings["language"], notes["language"] = language, _LANGUAGE_NOTE
    if (readings := Readings.of(files, reader)).files:
        chosen = settings.setdefault("document", readings.best)
        notes["document"] = document_counts(readings, chosen)
    # A wrong encoding, column or script is better found now than in the first build.
    samples = [
        sample([file for file in files if file.kind.format == format], reader)
        for format in dict.fromkeys(file.kind.format for file in files)
    ]
    read = pa.chunked_array([tokens.flatten() for tokens, _, _ in samples])
    if not (words := len(read)):
        raise SemdistError(f"There are no words in {', '.join(paths)}.")
    if not all(whole for _, _, whole in samples):
        words = max(round(guess_words(files, reader.without_parser())), words)
    counts = read.value_counts().field("counts").to_numpy()

    if reader.settings.parser and not reader.settings.parser.isidentifier():
        settings["parser"] = reader.settings.parser
    table = _corpus_table(paths, folder, settings, notes, reader.tokenizer.language)
    table = f"# Found: {format_counts(files)}.\n{table}"
    folder.mkdir(parents=True, exist_ok=True)
    recipe.write_text(_recipe_text(table, counts, words), encoding="utf-8")
    report_skipped(skipped)
    unsure = reader.assumes_english and "language" not in settings
    language = settings.get("language", reader.tokenizer.language)
    print(f"language: {language}{', as the text is not plainly in one language' * unsure}")
    if "document" in notes:
        print(f"document: {notes['document']}")
    print(
        f"Wrote {recipe} for {format_counts(files)}. Next: semdist build {shlex.quote(str(recipe))}"
    )


def _find_texts(
    paths: list[str], settings: dict[str, Any], folder: Path
) -> tuple[list[Found], dict[str, str], Reader]:
    """As `find`, but tables of other data are added to the setting `exclude`."""
    try:
        files, skipped, reader = find(paths, settings)
    except UnreadableError as refused:
        # A damaged file is still refused, by the second look.
        given = ReadingSettings.parse(settings, "--set").exclude
        settings["exclude"] = [
            *given,
            *(glob.escape(relative(url, folder)) for url in refused.strays),
        ]
        try:
            files, skipped, reader = find(paths, settings)
        except UnreadableError:
            raise
        except SemdistError:
            raise refused from None
        for reason in refused.reasons:
            print(f"Excluded in the recipe: {reason}", file=sys.stderr)
        skipped = {url: why for url, why in skipped.items() if url not in refused.strays}
    return files, skipped, reader


def _corpus_table(
    paths: list[str], folder: Path, settings: dict[str, Any], notes: dict[str, str], language: str
) -> str:
    """The settings, each with any note, and as comments those that a user may want next."""
    locations = [Path(p) if "://" not in p else p for p in map(resolve, paths)]
    # Files beside the recipe move with it.
    entries = [
        os.path.relpath(p, folder) if isinstance(p, Path) and p.is_relative_to(folder) else str(p)
        for p in locations
    ]
    offered = {"language": f'"{language}"  # {_LANGUAGE_NOTE}'}
    comments = {key: f"  # {note}" for key, note in notes.items()}
    lines = [f"{key} = {_toml(value)}{comments.get(key, '')}\n" for key, value in settings.items()]
    lines += [
        f"# {key} = {text}\n" for key, text in (offered | _OFFERED).items() if key not in settings
    ]
    listed = "".join(f"    {_toml(entry)},\n" for entry in entries)
    return f"paths = [\n{listed}]\n{''.join(lines)}"


def _toml(value: Any) -> str:
    """JSON's strings, numbers and booleans are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def _recipe_text(corpus: str, counts: np.ndarray, words: int) -> str:
    """corpus: the lines of its table. counts: of the words at its start. words: about its size."""
    small = words < SMALL_WORDS
    epochs = max(round(_TRAINED_WORDS / words), _FEWEST_EPOCHS)
    # A trial on a few pages has too few words for the usual sizes.
    min_count = 5 if (counts >= 5).sum() >= 2 * _DIMENSIONS else 1
    dimensions = max(min(_DIMENSIONS, len(counts) // 2), 1)
    thinning = "0" if words < _UNSAMPLED_WORDS else "1e-4"
    source = _SVD if small else _SKIPGRAM
    return _RECIPE.format(
        corpus=corpus,
        min_count=min_count,
        source=source.format(dimensions=dimensions, epochs=epochs, sample=thinning),
        name="svd" if small else "skipgram",
        mark="" if small else "# ",
    )
