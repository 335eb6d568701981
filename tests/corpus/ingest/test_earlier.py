"""A build reads and parses only what the current one lacks, and gets the same bytes by that."""

import threading
from contextlib import contextmanager

import pytest

import semdist
from semdist.builds.graph import build_graph
from semdist.builds.notes import waiting_notes
from semdist.builds.plan import plan
from semdist.corpus.ingest import packs, parser, reader
from semdist.corpus.sources import unfinished
from semdist.errors import UnreadableError
from semdist.recipe import load_recipe
from semdist.store.prune import Retention, prune
from semdist.store.store import Store
from tests.corpus.support import dump, tar
from tests.support import CORPUS, planted_documents, write_text

SMALL = f"{CORPUS}[vocabulary]\nmin_count = 1\n"


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are read for their text."""
    names, open_file = [], reader.open_file
    monkeypatch.setattr(
        reader, "open_file", lambda url: names.append(url.rpartition("/")[2]) or open_file(url)
    )
    return names


def test_only_the_changed_files_of_a_pack_are_read(build, tmp_path, monkeypatch, opened):
    monkeypatch.setattr(packs, "PACK_BYTES", 20_000)
    corpus = tmp_path / "corpus"
    for number, document in enumerate(planted_documents(120)):
        write_text(corpus / f"{number}.txt", [document])
    (corpus / "empty").write_text("...")
    (corpus / "rows.csv").write_text("year,text\n1950,Owls hunt.\n,Voles hide.")
    (corpus / "a.mrg").write_text("(S (NP (NN owl)) (VP (VB hunt)))")
    first = build(SMALL)
    assert len(first.artifact("corpus").needs) < 5

    (corpus / "5.txt").unlink()
    write_text(corpus / "6.txt", [[["edited"]]])
    write_text(corpus / "new.txt", [[["new"]]])
    (step, *_) = plan(build_graph(load_recipe(tmp_path / "recipe.toml")))
    assert step.reason == "2 of 123 files to read"
    opened.clear()
    second = build(SMALL)
    assert sorted(opened) == ["6.txt", "new.txt"]
    assert second.id == build(f'store = "afresh"\n{SMALL}').id

    for path in (tmp_path / "store").glob("artifacts/shards/*/dictionary/*"):
        path.write_bytes(b"damaged")
    for number in range(10):
        (corpus / f"2{number}.txt").unlink()
    assert build(SMALL).id == build(f'store = "afresh"\n{SMALL}').id

    opened.clear()
    build(SMALL.replace("[vocabulary]", 'document = "line"\n[vocabulary]'))
    assert sum(name.endswith(".txt") for name in opened) == 110


def test_a_new_dump_has_only_its_new_and_edited_articles_parsed(build, tmp_path, monkeypatch):
    spacy = pytest.importorskip("spacy")
    nlp = spacy.blank("en")
    tagger = nlp.add_pipe("attribute_ruler")
    tagger.add([[{"IS_TITLE": True}]], {"POS": "PROPN", "LEMMA": "name"})
    tagger.add([[{"IS_LOWER": True}]], {"POS": "NOUN"})
    nlp.to_disk(tmp_path / "pipeline")
    parsed, each = [], parser._one_sentence_each
    monkeypatch.setattr(
        parser,
        "_one_sentence_each",
        lambda nlp, rows: parsed.extend(row["text"] for row in rows) or each(nlp, rows),
    )
    monkeypatch.setattr("semdist.corpus.shards.SHARD_WORDS", 20)
    recipe = SMALL.replace("[vocabulary]", 'parser = "./pipeline"\n[vocabulary]')
    articles = [f"Owls hunt {'at dusk ' * n}here. They {'all ' * n}sleep." for n in range(8)]
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/wiki.xml").write_bytes(dump([*articles, "A Secret text."]))
    build(recipe)

    parsed.clear()
    articles[0] = articles[0].replace("hunt", "Hunt")
    articles[1] = "Voles hide."
    (tmp_path / "corpus/wiki.xml").write_bytes(dump(["Wrens sing.", *reversed(articles)]))
    second = build(recipe)
    assert parsed == ["Wrens sing.", "Voles hide.", "Owls Hunt here."]
    assert second.id == build(f'store = "afresh"\n{recipe}').id

    store = Store.at(tmp_path / "store")
    prune(store, store.history("recipe"), Retention(days=0))
    left = {path.name for path in (tmp_path / "store").glob("artifacts/shards/*")}
    assert left == {folder.url.rpartition("/")[2] for folder in second.artifact("corpus").needs}
    assert not list((tmp_path / "store").glob("scratch/*"))


@contextmanager
def growing(*paths):
    def append():
        for path in paths:
            with path.open("ab") as file:
                file.write(b'{"text": "cut')

    def write():
        while not done.wait(0.01):
            append()

    done, writer = threading.Event(), threading.Thread(target=write)
    append()
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


def test_a_file_that_is_being_written_waits_for_the_next_night(night, tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "QUIET_SECONDS", 0.4)
    old, new, archive = (tmp_path / "corpus" / n for n in ("old.txt", "new.jsonl", "old.tar"))
    write_text(old, planted_documents(30))
    archive.write_bytes(tar({"a.txt": b"Wrens sing."}))
    first = night(SMALL).build

    (tmp_path / "corpus/b.txt.part").write_text("Half a dow")
    (tmp_path / "corpus/done.txt").write_text("Voles hide.")
    with growing(old, new):
        graph = build_graph(load_recipe(tmp_path / "recipe.toml"), nightly=True)
        decision = night(SMALL)
    assert [note.rpartition("/")[2] for note in waiting_notes(graph.sources)] == [
        "b.txt.part is still being written, and waits for the next night.",
        "new.jsonl is still being written, and waits for the next night.",
        "old.txt is still being written, and waits for the next night. Until then, the corpus "
        "keeps its earlier text.",
    ]
    assert decision.status == "promoted"
    before, after = (semdist.open(tmp_path / "store", id) for id in (first, decision.build))
    assert set(after.documents["id"]) == {*before.documents["id"], "done.txt:1"}
    assert after.frequencies(["cut", "voles"])["count"].tolist() == [0, 1]

    new.write_text('{"text": "Crows caw."}\n')
    finished = semdist.open(tmp_path / "store", night(SMALL).build)
    assert finished.frequencies(["cut", "crows"])["count"].all()
    (backup := old.with_suffix(".copy.txt")).write_bytes(old.read_bytes())
    with growing(old):
        graph = build_graph(load_recipe(tmp_path / "recipe.toml"), nightly=True)
    assert {source.url for source in graph.corpus.sources} & {str(old), str(backup)} == {
        str(backup)
    }
    with growing(archive), pytest.raises(UnreadableError, match=r"old\.tar is still being written"):
        night(SMALL)
