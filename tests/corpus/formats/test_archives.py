import gzip

import pytest

from semdist import read_corpus
from semdist.builds.forecast import forecast
from semdist.builds.graph import build_graph
from semdist.builds.plan import plan
from semdist.errors import SemdistError
from semdist.pipeline.cost import Capacity
from semdist.recipe import load_recipe
from tests.corpus.support import tables, tar, zipped
from tests.files.test_reader import workbook

TREE = b"(S1 (S (NP-SBJ#1 (NNS Owls))\n  (VP (AUX do) (RB n't)) (. .)))\n"
RELEASE = {
    "./bliip_87_89_wsj/README.1ST": b"Read me first.",
    "./bliip_87_89_wsj/doc/index.html": b"<html><body>Owls</body></html>",
    "./bliip_87_89_wsj/1987/W7_019/W7_019.295": TREE * 2,
    "./bliip_87_89_wsj/1987/W7_019/._W7_019.295": b"\0\5\x16\7",
    "./news/0.gz": gzip.compress(b"2 nyt_1\n-4.5\n" + TREE + b"-5.5\n(S1 (NN other))\n"),
    "./notes.txt": b"Owls don't.",
}


def test_an_archive_reads_as_its_folder_does(build, tmp_path):
    for name, content in RELEASE.items():
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_bytes(content)
    (tmp_path / "b.tgz").write_bytes(gzip.compress(tar(RELEASE)))
    owls = ["owls", "do", "n't"]
    for path in "folder", "b.tgz":
        assert [d.sentences for d in read_corpus(tmp_path / path)] == [[owls] * 2, [owls], [owls]]
    _, rows, tally = tables(tmp_path / "b.tgz")
    assert rows["labels"][0].as_py() == ["S1", "S", "NP-SBJ#1", "NNS", "VP", "AUX", "RB"]
    assert (tally["files.kept"], tally["files.dropped.not_corpus"]) == (3, 3)
    skipped = build('[corpus]\npaths = "b.tgz"\n[vocabulary]\nmin_count = 1').provenance["skipped"]
    assert "README" in skipped[f"{tmp_path}/b.tgz/bliip_87_89_wsj/README.1ST"]
    assert len(skipped) == 3
    graph = build_graph(load_recipe(tmp_path / "recipe.toml"))
    assert forecast(graph, plan(graph), Capacity(1, 2**32)).words == 12


def test_damage_anywhere_in_an_archive_is_refused(tmp_path):
    whole = tar({"a": TREE, "b": TREE, "c": TREE})
    packed = gzip.compress(whole)
    for damaged in (
        *(whole[:end] for end in (520, 1024, 1100, 2048, 3072)),
        whole[:1030] + b"x" + whole[1031:],
        whole[:1024] + bytes(512) + whole[1536:],
        packed[:-4],
        packed[:-8] + bytes(4) + packed[-4:],
    ):
        (tmp_path / "b.tar").write_bytes(damaged)
        with pytest.raises(SemdistError, match=r"b\.tar.* cut short or corrupt"):
            list(read_corpus(tmp_path))


@pytest.mark.parametrize("pack", [tar, zipped, lambda files: gzip.compress(zipped(files))])
def test_workbooks_in_archives_are_read_and_other_documents_skipped(tmp_path, pack):
    files = {
        "a/b.txt": b"Owls hunt.",
        "a/copy.txt.gz": gzip.compress(b"Owls hunt."),
        "__MACOSX/a/._b.txt": b"\0\5\x16\7",
        "a/c.xlsx": workbook(data=[["text"], ["Mice hide."]]),
        "a/~$c.xlsx": b"\3Ann",
        "a/d.docx": zipped({"[Content_Types].xml": b"<Types/>", "notes.txt": b"Bats fly."}),
    }
    (tmp_path / "a").write_bytes(pack(files))
    assert [d.sentences for d in read_corpus(tmp_path)] == [[["owls", "hunt"]], [["mice", "hide"]]]


def test_a_damaged_or_locked_zip_is_refused(tmp_path):
    whole = zipped({"a": TREE, "b": TREE * 2})
    flags = whole.index(b"PK\1\2") + 8
    for damaged, cause in (
        (whole[:-30], "cut short or corrupt"),
        (whole[:40] + b"!" + whole[41:], "cut short or corrupt"),
        (whole[:flags] + b"\1" + whole[flags + 1 :], "password"),
        (zipped({"inner.zip": whole}), "archive in an archive"),
    ):
        (tmp_path / "b.zip").write_bytes(damaged)
        with pytest.raises(SemdistError, match=rf"b\.zip.*{cause}"):
            list(read_corpus(tmp_path))


@pytest.mark.parametrize("name", ["a.zip", "a.xlsx"])
def test_a_plan_sizes_zips_and_workbooks_from_a_sample(tmp_path, monkeypatch, name):
    monkeypatch.setattr("semdist.corpus.ingest.survey._LEAST_WORDS", 40_000)
    texts = [" ".join(f"w{n * k % 997}" for k in range(3000)) for n in range(1, 41)]
    files = {f"{n}.txt": text for n, text in enumerate(texts)}
    rows = [["text"], *([text] for text in texts)]
    (tmp_path / name).write_bytes(zipped(files) if name == "a.zip" else workbook(data=rows))
    (tmp_path / "recipe.toml").write_text(f'[corpus]\npaths = "{name}"')
    graph = build_graph(load_recipe(tmp_path / "recipe.toml"))
    assert forecast(graph, plan(graph), Capacity(1, 2**32)).words == pytest.approx(120_000, rel=0.1)


def test_other_programs_zip_files_are_skipped_whole_or_damaged(tmp_path):
    (tmp_path / "a.txt").write_text("Owls hunt.")
    (tmp_path / "b.docx").write_bytes(zipped({"[Content_Types].xml": b"<Types/>"})[:-30])
    (tmp_path / "model.pt").write_bytes(zipped({"model/byteorder": b"little"}))
    assert [d.sentences for d in read_corpus(tmp_path)] == [[["owls", "hunt"]]]


def test_a_backup_an_exported_workbook_and_merged_cells_repeat_no_text(tmp_path):
    files = {
        "a.txt": b"Owls hunt.",
        "b.csv": b"text\nMice hide.\n",
        "b.xlsx": workbook(data=[["text"], ["Mice hide."]]),
        "c.xlsx": workbook(["A2:A3"], data=[["text", "by"], ["Bats fly.", "Ann"], ["", "Bo"]]),
    }
    for name, content in {**files, "backup.zip": zipped(files)}.items():
        (tmp_path / name).write_bytes(content)
    read = [" ".join(d.sentences[0]) for d in read_corpus(tmp_path)]
    assert read == ["owls hunt", "mice hide", "bats fly"]


def test_a_workbook_of_ids_and_titles_is_no_corpus_text(tmp_path):
    (tmp_path / "a.txt").write_text("Owls hunt.")
    (tmp_path / "metadata.xlsx").write_bytes(workbook(data=[["a1", "Of Owls"], ["b2", "Of Mice"]]))
    assert [d.sentences for d in read_corpus(tmp_path)] == [[["owls", "hunt"]]]


@pytest.mark.parametrize("content", [b"", b"502 Bad Gateway"])
def test_a_failed_download_of_a_workbook_is_refused(tmp_path, content):
    (tmp_path / "a.txt").write_text("Owls hunt.")
    (tmp_path / "b.xlsx").write_bytes(content)
    with pytest.raises(SemdistError, match=r"b\.xlsx.*fetch it again"):
        list(read_corpus(tmp_path))
