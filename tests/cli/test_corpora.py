import tomllib

import pytest
from typer.testing import CliRunner

from semdist.cli import app
from semdist.errors import SemdistError
from semdist.recipe import load_recipe


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_preview_shows_format_sentences_and_drops(run, tmp_path):
    trees = "(S1 (NNS Owls) (VBP hunt) (. .))\n(S1 (NP\n(S1 (NNS Mice) (CD 3))\n(S1 (NN end))"
    (tmp_path / "a.mrg").write_text(trees)
    (tmp_path / "README").write_text("Read me.")
    lines = [
        " ".join(line.split())
        for line in run("preview", ".", "-n2", "--set", "numbers=replace").splitlines()
    ]
    assert lines[:6] == [
        "format: trees (1 file)",
        "language: en",
        "",
        "owls hunt",
        "mice <NUM>",
        "",
    ]
    assert {"trees 4 3 1 malformed", "leaves 6 5 1 punctuation"} < set(lines)
    assert "on line 2" in lines[-2]
    assert "README" in lines[-1]


def test_preview_counts_only_the_files_that_it_sampled(run, tmp_path, monkeypatch):
    monkeypatch.setattr("semdist.cli.samples._SAMPLE_WORDS", 3)
    for name, rest in {"a": "", "b": "(S1 (NP", "c": ""}.items():
        (tmp_path / f"{name}.mrg").write_text(f"(S1 (NN {name}) (VBZ hunts))\n{rest}")
    shown = " ".join(run("preview", ".").split())
    assert "a hunts b hunts In the first 4 words" in shown
    assert "trees 3 2 1 malformed" in shown
    assert "b.mrg, on line 2" in shown


def test_init_writes_a_recipe_that_builds(run, build, tmp_path):
    folder = tmp_path / 'my "old" téxts'
    folder.mkdir()
    (folder / "a.txt").write_bytes("Café owls hunt mice.\n".encode("latin-1") * 9)
    with pytest.raises(SemdistError, match="`encoding`"):
        run("init", folder.name)
    assert "semdist build recipe.toml" in run("init", folder.name, "--set", "encoding=latin-1")
    text = (tmp_path / "recipe.toml").read_text()
    with pytest.raises(SemdistError, match=r"recipe\.toml exists"):
        run("init", folder.name)
    assert str(tmp_path) not in text
    built = build(text)
    assert "café" in built.space("words")
    assert built.composed("sentences").encode("owls hunt").any()

    # Every line that it offers is valid once its comment mark is gone.
    lines = (
        line.removeprefix("# ") if " = " in line or "[" in line else line
        for line in text.splitlines()
    )
    (tmp_path / "all.toml").write_text("\n".join(lines))
    assert load_recipe(tmp_path / "all.toml").corpus.max_words == 10_000_000


def test_init_trains_skipgram_on_more_text_with_epochs_for_its_size(run, tmp_path, monkeypatch):
    monkeypatch.setattr("semdist.cli.samples._SAMPLE_WORDS", 1000)
    monkeypatch.setattr("semdist.cli.first_recipe.SMALL_WORDS", 200_000)
    monkeypatch.setattr("semdist.cli.first_recipe._TRAINED_WORDS", 3_000_000)
    monkeypatch.setattr("semdist.corpus.ingest.survey._LEAST_WORDS", 1000)
    for file in range(30):
        (tmp_path / f"{file}.txt").write_text(
            f"Owl {file} hunts mice at night, as owls do so.\n" * 1000
        )
    run("init", ".")
    spaces = tomllib.loads((tmp_path / "recipe.toml").read_text())["spaces"]
    assert spaces["words"]["space"] == "skipgram"
    assert spaces["skipgram"]["epochs"] == 10
    load_recipe(tmp_path / "recipe.toml")


@pytest.mark.parametrize(
    ("files", "between", "expected"),
    [
        (1, "\n", '"line" gives 30 ("paragraph" gives 1, "file" gives 1)'),
        (2, "\n\n", '"paragraph" gives 60 ("line" gives 60, "file" gives 2)'),
        (25, "\n\n", '"file" gives 25 ("line" gives 750, "paragraph" gives 750)'),
    ],
)
def test_init_chooses_what_a_document_is(run, tmp_path, files, between, expected):
    for file in range(files):
        lines = (f"Owl {file} hunts mouse {line}." for line in range(30))
        (tmp_path / f"{file}.txt").write_text(between.join(lines))
    chosen = expected.split('"')[1]
    assert f"document: {expected}\n" in run("preview", ".", "--set", f"document={chosen}")
    assert f"document: {expected}\n" in run("init", ".")
    assert load_recipe(tmp_path / "recipe.toml").corpus.document == chosen


def test_preview_names_the_language_and_init_writes_it(run, tmp_path):
    (tmp_path / "a.txt").write_text("Die Eule sitzt am Abend auf dem Dach und wartet auf die Maus.")
    assert 'set language = "de"' in run("preview", "a.txt")
    run("init", "a.txt")
    assert load_recipe(tmp_path / "recipe.toml").corpus.language == "de"


def test_a_bad_units_file_stops_plan(run, tmp_path):
    (tmp_path / "a.txt").write_text("Owls hunt mice.")
    (tmp_path / "units.txt").write_text("(NP (JJ old) (NN owl)\n")
    (tmp_path / "recipe.toml").write_text(
        '[corpus]\npaths = "a.txt"\n[spaces.a]\nmodel = "skipgram"\n'
        '[composed.b]\nspace = "a"\nmodel = "sif"\nunits = "units.txt"\n'
    )
    with pytest.raises(SemdistError, match=r"units\.txt, line 1: .* is not a tree"):
        run("plan", "recipe.toml")
