"""Which files are read: none is lost in silence, and none counts twice."""

import bz2
import gzip
import json
import re
import shutil
import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

from semdist import read_corpus
from semdist.builds.graph import build_graph
from semdist.cli import app
from semdist.errors import UnreadableError
from semdist.recipe import load_recipe
from tests.corpus.support import dump, tar

RECIPE = '[vocabulary]\nmin_count = 1\n[corpus]\npaths = "corpus"\n'
PAGE = b"<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body>nginx</body></html>"
TABLE = b"id,year\n1,1990\n2,1991\n"
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def rows(field="text"):
    return "".join(json.dumps({field: f"Owls hunt {n} voles."}) + "\n" for n in range(900)).encode()


def zeroed(content, start=0):
    return content[:start] + bytes(4096) + content[start + 4096 :]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture(params=["folder", "archive"])
def corpus(request, tmp_path):
    """Writes the corpus's files, loose or as the members of an archive."""

    def save(files):
        packed = {"all.tar": tar(files)} if request.param == "archive" else files
        write(tmp_path / "corpus", packed)
        return tmp_path / "corpus"

    return save


def texts(path, **settings):
    return sorted(" ".join(d.sentences[0]) for d in read_corpus(path, **settings))


def file_account(built):
    return {k: n for k, n in built.provenance["accounts"]["corpus"].items() if "files." in k}


DAMAGED = {
    "zeroed.jsonl": zeroed(rows()),
    "zeroed later.jsonl": zeroed(rows(), 20_000),
    "zeroed.txt": zeroed(b"Owls hunt.\n" * 5000),
    "zeroed later.txt": zeroed(b"Owls hunt.\n" * 5000, 20_000),
    "zeroed.jsonl.gz": zeroed(gzip.compress(rows())),
    "zeroed before packing.jsonl.gz": gzip.compress(zeroed(rows())),
    "zeroed.xml": zeroed(dump(["Owls hunt."] * 99)),
    "renamed.jsonl": rows("body"),
    "renamed.jsonl.bz2": bz2.compress(rows("body")),
    "renamed.csv": b"id,body\n1,Owls hunt.\n",
    "renamed.parquet": pd.DataFrame({"body": ["Owls hunt."]}).to_parquet(),
    **{f"502.{suffix}": PAGE for suffix in ("jsonl", "json", "txt", "tsv", "xml", "mrg", "gz")},
    "502 packed.gz": gzip.compress(PAGE),
    "502 plain.jsonl": b"Bad Gateway\n",
    "502 plain.txt": b"502 Bad Gateway\n",
    "502 code.txt": b"error code: 502",
    "404.txt": b"404: Not Found",
    "503.md": b"upstream connect error or disconnect/reset before headers.",
    "sorry.mrg": b"Sorry, we are closed for maintenance.",
    "502 plain.conllu": b"Bad Gateway\n",
    "502 object.jsonl": b'{"error": "Bad Gateway"}\n',
    **{f"empty.{suffix}": b"" for suffix in ("jsonl", "csv", "conllu", "parquet", "txt.gz")},
    "empty.jsonl.gz": gzip.compress(b""),
    "cut.jsonl.gz": gzip.compress(rows())[:-200],
    "wiki_02": PAGE,
    "other.md": PAGE,
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_that_is_named_like_data_is_refused_until_excluded(corpus, name):
    folder = corpus({"wiki_01": b"Mice hide.", "one.md": b"Voles dig.", name: DAMAGED[name]})
    with pytest.raises(UnreadableError, match=rf"(?s){re.escape(name)}.*\[corpus\] exclude"):
        texts(folder)
    assert texts(folder, exclude=name) == ["mice hide", "voles dig"]


def test_every_damaged_file_is_named_at_once(tmp_path):
    write(tmp_path, {"a.txt": b"Mice hide.", "b.gz": PAGE, "c.jsonl": PAGE, "d.jsonl": b""})
    with pytest.raises(UnreadableError) as refused:
        texts(tmp_path)
    assert [reason.split()[0] for reason in refused.value.reasons] == [
        str(tmp_path / name) for name in ("b.gz", "c.jsonl", "d.jsonl")
    ]


def test_what_only_lies_beside_a_corpus_is_skipped(corpus):
    others = {
        **dict.fromkeys(["README", "README.txt", "readme.txt", "Readme.md"], b"Read me."),
        **dict.fromkeys(["LICENSE.txt", "gum-LICENSE.txt", "Licence"], b"Be free."),
        "owl.png": PICTURE,
        "owl.png.gz": gzip.compress(PICTURE),
        "index.html": PAGE,
        "dataset_info.json": b'{\n "name": "owls"\n}',
        "header.xml": b'<?xml version="1.0"?><header/>',
        "_SUCCESS": b"",
        "blank.txt": b"",
        ".a.jsonl": PAGE,
    }
    assert texts(corpus({"a.txt": b"Mice hide.", **others})) == ["mice hide"]


def test_text_about_errors_is_no_error_message(corpus):
    files = {"a.txt": b"Not found in Europe.", "b.txt": b"Forbidden\nA poem", "c.txt": b"502"}
    assert texts(corpus(files)) == ["502", "forbidden", "not found in europe"]


def test_an_article_with_the_name_of_paperwork_is_read(corpus):
    names = ["Copyright", "License", "Owl", "Readme"]
    folder = corpus({f"{name[0]}/{name}.txt": name.encode() for name in [*names, "README"]})
    assert texts(folder) == [name.lower() for name in names]


def test_a_readme_beside_other_formats_is_no_article(corpus):
    files = {"a.jsonl": b'{"text": "Mice hide."}', "Readme.txt": b"Read.", "License.txt": b"Free."}
    assert texts(corpus(files)) == ["mice hide"]


@pytest.mark.parametrize(("name", "now"), [("b.md", PAGE), ("b", bytes(4096)), ("b.txt", b"")])
def test_a_file_that_was_read_before_is_missed_whatever_its_name(corpus, build, name, now):
    others = {"a.txt": b"Mice hide.", "blank.txt": b"\n"}
    corpus({**others, name: b"Owls hunt."})
    first = build(RECIPE)
    corpus({**others, name: b"Owls hunt.", "new.png": PICTURE})
    assert build(RECIPE).record["corpus"]["words"] == 4
    corpus({**others, name: now})
    with pytest.raises(UnreadableError, match=f"/{name} is"):
        build(RECIPE)
    assert first.history.record(first.history.current())["corpus"]["words"] == 4
    without = build(f'{RECIPE}exclude = ["{name}"]')
    assert without.record["corpus"]["words"] == 2
    assert file_account(without)["files.dropped.excluded"] == 1


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("a.txt", "b c"),
        ("*.md", "a b d"),
        ("old", "a b"),
        ("./old/", "a b"),
        ("old/*.txt", "a b c"),
        ("old/**/c.md", "a b d"),
        ("b [1].txt", "a c d"),
        ("ld", "a b c d"),
    ],
)
def test_exclude_matches_whole_parts_of_a_path_below_the_entry(corpus, tmp_path, glob, left):
    files = {"a.txt": b"a", "b [1].txt": b"b", "old/deep/c.md": b"c", "old/a.txt": b"d"}
    assert texts(corpus(files), exclude=[glob, tmp_path.name]) == left.split()


def test_excluding_a_member_changes_its_archives_shards_and_nothing_else_does(build, tmp_path):
    write(
        tmp_path / "corpus", {"all.tar": tar({"a.txt": b"Mice hide.", "b.txt": b"Owls do hunt."})}
    )
    whole = build(RECIPE)
    assert build(f'{RECIPE}exclude = "c.txt"').id == whole.id
    assert build(f'{RECIPE}exclude = "a.txt"').record["corpus"]["words"] == 3
    assert build(f'{RECIPE}exclude = "all.tar/b.txt"').record["corpus"]["words"] == 2


def test_init_excludes_a_stray_table_but_not_a_damaged_file(corpus, build, tmp_path):
    files = {"a.txt": b"Mice hide.", "metadata.csv": TABLE}
    recipe, run = tmp_path / "recipe.toml", CliRunner().invoke
    init = ["init", str(corpus({**files, "b.txt": PAGE})), "-o", str(recipe)]
    assert re.fullmatch(r"\S*b\.txt is an HTML page.*", str(run(app, init).exception))
    corpus({**files, "b.txt": b"Owls hunt."})
    assert "metadata.csv is a CSV" in str(run(app, ["preview", init[1]]).exception)
    assert "metadata.csv" in run(app, init).stderr
    (excluded,) = tomllib.loads(recipe.read_text())["corpus"]["exclude"]
    assert re.fullmatch(r"corpus/(all\.tar/)?metadata\.csv", excluded)
    assert list(build_graph(load_recipe(recipe)).sources["skipped"]) == [f"{tmp_path}/{excluded}"]


def test_a_record_does_not_quote_a_skipped_table(build, tmp_path):
    write(tmp_path / "corpus", {"a.txt": b"Mice hide.", "b.dat": b"a\tA secret.\nb\tAnother.\n"})
    (reason,) = build(RECIPE).provenance["skipped"].values()
    assert "secret" not in reason


FILES = {"a.txt": b"Owls hunt.", "b.txt": b"Mice hide.", "c.csv": b"text\nVoles dig."}


def test_a_backup_counts_for_nothing_and_is_accounted_for(corpus, build):
    folder = corpus(FILES | {f"backup/{name}": content for name, content in FILES.items()})
    built = build(RECIPE)
    assert built.frequencies(["owls", "mice", "voles"])["count"].tolist() == [1, 1, 1]
    assert file_account(built) == {"files.read": 6, "files.kept": 3, "files.dropped.copy": 3}
    for copy, reason in built.provenance["skipped"].items():
        assert reason == f"a copy of {copy.replace('/backup', '')}"
    assert texts(folder) == ["mice hide", "owls hunt", "voles dig"]
    shown = CliRunner().invoke(app, ["preview", str(folder)]).stdout
    assert re.search(r"\nfiles +6 +3 +3 copy\n", shown)


def test_compression_hides_no_copy_and_a_shared_start_makes_none(corpus):
    longer = rows() + b'{"text": "Mice hide."}\n'
    files = {"a.jsonl.gz": gzip.compress(rows()), "a.jsonl.bz2": bz2.compress(rows())}
    assert len(texts(corpus(files))) == 900
    assert len(texts(corpus({**files, "a.jsonl": rows()}))) == 900
    assert len(texts(corpus({**files, "b.jsonl.gz": gzip.compress(longer)}))) == 900 + 901


def test_adding_copies_rebuilds_nothing(build, tmp_path):
    write(tmp_path / "corpus", FILES)
    first = build(RECIPE)
    write(tmp_path / "corpus", {"0/a.txt": FILES["a.txt"], "0.bak": FILES["c.csv"]})
    write(tmp_path / "corpus", {"0.txt.gz": gzip.compress(FILES["b.txt"])})
    write(tmp_path / "corpus", {"0.tgz": gzip.compress(tar(FILES))})
    assert build(RECIPE).id == first.id


def test_a_copy_of_held_out_text_is_not_trained_on(build, tmp_path):
    write(tmp_path / "corpus", FILES)
    write(tmp_path, {"dev.tar": tar({"x.txt": FILES["a.txt"]}), "test.txt": FILES["a.txt"]})
    built = build(RECIPE + 'held_out = { dev = "dev.tar", test = "test.txt" }')
    roles = {file["path"].rpartition("/")[2]: file["role"] for file in built.provenance["files"]}
    assert roles == {"dev.tar": "dev", "test.txt": "test", "b.txt": "train", "c.csv": "train"}
    assert built.frequencies(["owls", "mice"])["count"].tolist() == [0, 1]


def test_a_copy_is_named_as_in_a_build_from_nothing_and_its_entry_keeps_it(build, tmp_path):
    write(tmp_path / "corpus", FILES)
    build(RECIPE)
    shutil.copytree(tmp_path / "corpus", tmp_path / "backup")
    write(tmp_path / "corpus", {"new.txt": b"Hawks soar."})
    recipe = RECIPE.replace('"corpus"', '["backup", "corpus"]')
    assert build(recipe).id == build(f'store = "afresh"\n{recipe}').id
    write(tmp_path / "corpus", {"new (1).txt": b"Hawks soar.", "b.txt.part": b"Half a dow"})
    write(tmp_path / "corpus", {"newer.txt": b"Wrens."})
    later = build(recipe)
    assert {"backup/a.txt", "corpus/new.txt"} < set(later.documents["file"])
    entries = later.record["corpus"]["entries"]
    assert {entry: account["words"] for entry, account in entries.items()} == {"corpus": 9}
    assert [d.id for d in read_corpus(tmp_path / "corpus/*.part")] == ["b.txt.part:1"]
