"""Documents keep their ids, titles, files and typed fields, and `where` selects by them."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import semdist
from semdist.errors import SemdistError
from tests import harness
from tests.corpus.support import tar
from tests.gate.texts import prose
from tests.support import CORPUS, planted_documents, shrink

SMALL = f"{CORPUS}MORE\n[vocabulary]\nmin_count = 1\n"
SCRIPT = "<script>alert(1)</script>"
MODELS = """
[counts.documents]
context = "document"
[spaces]
lsa = { model = "svd", counts = "documents", dimensions = 4 }
topics = { model = "lda", topics = 4, iterations = 5, partitions = 2 }
[composed.sentences]
space = "lsa"
units = "sentences"
"""


def write(folder, files):
    for name, content in files.items():
        (path := folder / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def records(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def built_stages(build):
    return {stage["name"] for stage in build.record["stages"] if stage["status"] == "built"}


@pytest.fixture(scope="module")
def speeches(tmp_path_factory, serial):
    """A build on three shards of rows, some held out, and its rows by id."""
    folder, texts = tmp_path_factory.mktemp("speeches"), planted_documents(120)
    rows = pd.DataFrame(
        {
            "id": [f"s{n}" for n in range(120)],
            "title": [f"Speech {n}" for n in range(120)],
            "year": pd.array([1900 + n % 7 if n % 11 else None for n in range(120)], "Int64"),
            "party": [["Whig", "Tory", SCRIPT][n % 3] for n in range(120)],
            "day": pd.date_range("2020-01-01 12:00", periods=120),
            "share": np.arange(120) / 8,
            "similarity": np.arange(120),
            "held_out": True,
            "page": np.arange(120).astype(str),
            "us.day": [f"{n % 12 + 1}/1/{2000 + n}" for n in range(120)],
            "text": ["\n".join(map(" ".join, text)) for text in texts],
        }
    )
    write(folder, {"rows.parquet": rows.to_parquet()})
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        recipe = SMALL.replace("MORE", "held_out = { test = 300 }") + MODELS
        build = harness.build(folder / "recipe.toml", recipe, serial)[0]
    held_out = build.documents.dropna(subset="held_out")["id"]
    return build, rows.set_index("id").assign(trained=lambda rows: ~rows.index.isin(held_out))


def test_each_field_gets_one_type_over_all_files(build, tmp_path):
    row = {"YEAR": 1999.0, "zip": "10001", "tags": ["a"], "ok": True, "price": 3, "text": "Owls."}
    table = pd.DataFrame(
        {
            "id": ["p"],
            "text": "Crows.",
            "year": [np.nan],
            "code": "12",
            "day": datetime(2020, 3, 1, 23, tzinfo=UTC),
            "blob": b"\xff",
        }
    )
    write(
        tmp_path,
        {
            "a.csv": "id,Year,zip,day,ok,price,words,text,note,Note\n"
            "a,1950,02134,2020-01-31,TRUE,2.50,many,Hawks fly.,NA,x\n"
            f"b,NA,,,false,,,Wrens.,{'y' * 10_001},\n",
            "b.jsonl": json.dumps(row) + "\n",
            "c.parquet": table.to_parquet(),
        },
    )
    built = build(SMALL.replace("MORE", ""))
    found = built.documents.set_index("id").sort_index()
    assert found.index.tolist() == ["a", "b", "b.jsonl:1", "p"]
    assert {name: records(found[name]) for name in found} == {
        "title": [None] * 4,
        "file": ["corpus/a.csv", "corpus/a.csv", "corpus/b.jsonl", "corpus/c.parquet"],
        "words": [2, 1, 1, 1],
        "year": [1950, None, 1999, None],
        "zip": ["02134", None, "10001", None],
        "day": [datetime(2020, 1, 31), None, None, datetime(2020, 3, 1, 23)],
        "ok": [True, False, True, None],
        "price": [2.5, None, 3.0, None],
        "words_field": ["many", None, None, None],
        "note": ["NA", None, None, None],
        "Note_2": ["x", None, None, None],
        "code": [None, None, None, "12"],
    }
    assert (found["year"].dtype, found["ok"].dtype) == ("Int64", "boolean")
    assert built.provenance["accounts"]["corpus"]["fields.dropped.too_long"] == 1
    for where in {"Words": "many"}, {"zip": {"max": 9999}}, {"zip": "02134"}, {"price": 2.5}:
        assert built.frequencies(["hawks", "owls"], where=where)["count"].tolist() == [1, 0]


def test_a_range_on_mixed_values_names_the_one_at_fault(build, tmp_path):
    write(tmp_path, {"a.csv": "year,day,text\n1950,2020-02-30,Owls.\nc. 1900,2020-01-01,Owls."})
    built = build(SMALL.replace("MORE", ""))
    assert built.concordance("owls", where={"year": 1950})["document"].tolist() == ["a.csv:1"]
    with pytest.raises(SemdistError, match=r"year is text, since it holds 'c\. 1900'"):
        built.concordance("owls", where={"year": {"min": 1900}})
    with pytest.raises(SemdistError, match=r"day is text, since it holds '2020-02-30'"):
        built.concordance("owls", where={"day": {"min": date(2020, 1, 1)}})


def test_files_of_one_name_give_different_ids(build, tmp_path):
    names = "2019/a.txt", "2020/a.txt", "2020/b.txt", "old/2020/a.txt"
    write(tmp_path, {name: f"Owls hunt in {name}." for name in names})
    ids = build(SMALL.replace("MORE", "")).documents["id"]
    assert set(ids) == {"2019/a.txt:1", "corpus/2020/a.txt:1", "b.txt:1", "old/2020/a.txt:1"}


def test_paths_give_fields_and_a_rename_remakes_only_the_list(build, tmp_path):
    long = "\n\n".join(["Owls hunt at night."] * 1200)
    members = {"old/1799_John_Adams.txt": b"Wrens.\n\nCrows.", "old/1800_Jay.txt": b"Hawks."}
    same = {"1790_Washington.txt": long, "1791_Washington.txt": long}
    write(tmp_path, {**same, "copies/1791_Washington.txt": long, "old.tar": tar(members)})
    pattern = "{year}_{speaker}.txt"
    recipe = SMALL.replace("MORE", f'path_fields = "{pattern}"')
    found = build(recipe).documents
    read = semdist.read_corpus(tmp_path / "corpus", path_fields=pattern)
    assert sorted(records(found[["id", "title", "speaker"]])) == sorted(
        [document.id, document.title, document.fields["speaker"]] for document in read
    )
    assert found["year"].value_counts().to_dict() == {1790: 1200, 1791: 1200, 1799: 2, 1800: 1}
    name = "1799_John_Adams"
    assert records(found.query("year == 1799"))[1] == [
        *(f"{name}.txt:2", name, f"corpus/old.tar/old/{name}.txt", 1, 1799, "John_Adams")
    ]

    (tmp_path / "corpus/1790_Washington.txt").rename(tmp_path / "corpus/1789_Washington.txt")
    renamed = build(recipe)
    assert built_stages(renamed) == {"corpus.documents"}
    assert set(renamed.concordance("owls", k=None)["year"]) == {1789, 1791}
    with pytest.raises(SemdistError, match="matches none of the files"):
        build(recipe.replace(".txt", ".text"))
    write(tmp_path, {"preface.txt": "Eggs."})
    with pytest.warns(UserWarning, match="does not match corpus/preface.txt"):
        build(recipe)


def test_a_document_s_comments_in_conllu_are_its_fields(tmp_path):
    word = "1\tOwl\towl\tNOUN\t_\t_\t0\troot\t_\t_\n\n"
    first = "# newdoc id = a\n# genre = news\n# global.Entity = x\n# sent_id = 1\n# s_type = q\n"
    text = f"{first}# meta::title = Owls\n{word}# speaker = B\n{word}# newdoc\n{word}"
    write(tmp_path, {"a.conllu": text})
    read = [(d.id, d.title, d.fields) for d in semdist.read_corpus(tmp_path / "corpus")]
    assert read == [("a", "Owls", {"genre": "news"}), ("a.conllu:2", "a", {})]


@pytest.mark.parametrize("more", ["", "held_out = { test = 200 }\nmax_words = 900"])
def test_where_trains_on_what_a_file_of_those_rows_would(speeches, build, tmp_path, more):
    rows = speeches[1].drop(columns="trained").reset_index()
    write(tmp_path, {"rows.parquet": rows.to_parquet()})
    recipe = SMALL.replace("MORE", f"{more}\nWHERE") + "[counts.near]\nwindow = 2\n"
    whole = build(recipe.replace("WHERE", ""))
    where = 'where = { Party = ["Whig", "Tory"], day = { min = 2020-01-20 } }'
    part = build(recipe.replace("WHERE", where), "part")
    assert part.artifact("corpus").path == whole.artifact("corpus").path
    with pytest.raises(SemdistError, match=r"no document has party = 'whig'.*'Tory', 'Whig'"):
        build(recipe.replace("WHERE", 'where = { party = "whig" }'))

    chosen = rows[(rows["party"] != SCRIPT) & (rows["day"] >= "2020-01-20")]
    write(tmp_path, {"rows.parquet": chosen.to_parquet()})
    alone = build(recipe.replace("WHERE", ""))
    pd.testing.assert_frame_equal(part.documents, alone.documents)
    assert part.counts("near").words == alone.counts("near").words
    assert (part.counts("near").matrix != alone.counts("near").matrix).nnz == 0
    account = part.provenance["accounts"]["corpus.held_out"]
    assert account["documents.dropped.where"] == len(rows) - len(chosen)


SELECTIONS = [
    ({"year": 1903}, "year == 1903"),
    ({"year": "1903", "party": {"Whig", SCRIPT}}, "year == 1903 and party != 'Tory'"),
    ({"year": [np.int64(1901), None]}, "year == 1901 or year.isna()"),
    ({"year": {"min": 1902, "max": 1904.5}}, "1902 <= year <= 1904"),
    ({"page": {"min": "95"}, "party": {"min": "U"}}, "similarity >= 95 and party == 'Whig'"),
    ({"share": {"max": 3}}, "share <= 3"),
    ({"day": {"min": "2020-02", "max": date(2020, 3, 5)}}, "'2020-02-01' < day < '2020-03-06'"),
    ({"day": ["2020-04", pd.Timestamp("2020-01-03 12:00")]}, "day > '2020-04-01' or id == 's2'"),
    ({"day": 2020, "title": ["Speech 5", "Speech 100"]}, "id in ['s5', 's100']"),
]


@pytest.mark.parametrize(("where", "query"), SELECTIONS)
def test_a_filtered_query_equals_a_query_of_the_selected_rows(speeches, where, query):
    build, rows = speeches
    chosen = rows[rows.eval(query, engine="python").fillna(False) & rows["trained"]]
    uses = chosen["text"].str.split().map(lambda words: words.count("the"))
    lines = build.concordance("the", k=None, where=where)
    assert lines["document"].tolist() == chosen.index.repeat(uses).tolist()
    (found,) = build.frequencies("The", where=where).itertuples()
    assert (found.count, found.documents) == (uses.sum(), (uses > 0).sum())

    sentences = build.composed("sentences")
    everything = sentences.neighbors("owl nest", k=len(sentences))
    expected = everything[everything["document"].isin(chosen.index)]
    hits = sentences.neighbors("owl nest", k=len(sentences), where=where)
    pd.testing.assert_frame_equal(hits.sort_index(), expected.sort_index(), atol=1e-6)


def test_frequencies_by_a_field_count_each_group(speeches):
    build, rows = speeches
    words = pd.Series(["owl", None, "unheard"], list("abc"))
    found = build.frequencies(words, by="Year")
    tokens = rows[rows["trained"]].set_index("year")["text"].str.split().explode()
    owls = (tokens == "owl").groupby("year", dropna=False)
    assert records(found.loc["a", "year"]) == [*range(1900, 1907), None]
    assert found.loc["a", "count"].tolist() == owls.sum().tolist()
    np.testing.assert_allclose(found.loc["a", "per_million"], 1e6 * owls.mean())
    assert found.loc["b", "count"].isna().all()
    assert found.loc["c", "count"].tolist() == [0] * 8
    pairs = build.frequencies("owl", by=["party", "year"])
    assert (len(pairs), pairs["count"].sum()) == (24, owls.sum().sum())


def test_numerals_that_were_saved_as_text_are_grouped_in_order(speeches):
    build, rows = speeches
    topics, pages = build.space("topics"), rows["page"][rows["trained"]].tolist()
    assert topics.prevalence("page")["page"].unique().tolist() == pages
    periods = topics.prevalence("page", edges=[9, 100]).query("topic == 0")
    assert periods["page"].tolist() == [int(pages[0]), 9, 100]


def test_results_name_their_documents(speeches):
    build, rows = speeches
    lsa, topics = build.space("lsa"), build.space("topics")
    top, lines = topics.top_documents(1, k=30), build.concordance("owl", k=None)
    assert top.columns[:5].tolist() == ["document", "id", "title", "words", "share"]
    assert top["id"].tolist() == topics.documents["id"][top["document"]].tolist()
    assert top["share_field"].tolist() == rows["share"][top["id"]].tolist()
    similar = lsa.similar_documents(rows["text"].iloc[101], k=30)
    assert similar["id"].iloc[0] == "s101"
    assert lsa.documents["id"].tolist() == rows.index[rows["trained"]].tolist()
    sentences = build.composed("sentences")
    hits = sentences.neighbors("owl", k=len(sentences))
    assert hits.columns[:4].tolist() == ["text", "similarity", "document", "title"]
    assert all(hit.text in rows["text"][hit.document].split("\n") for hit in hits.itertuples())
    batch = sentences.neighbors(["owl", "unheard", "hull"], k=2, where={"year": 1904})
    assert records(batch["year"]) == [1904, 1904, None, 1904, 1904]
    for found, id in (top, "id"), (similar, "id"), (lines, "document"), (hits, "document"):
        columns = ["title", "year", "party", "day"]
        assert records(found[columns]) == records(rows.loc[found[id], columns])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"yaer": 1}, r"no field 'yaer'. They have year \(integer\), party \(text\)"),
        ({"year": 1800}, "no training document has year = 1800. year has the values 1900, 1901"),
        ({"day": 1999}, "day has values from 2020-01-0"),
        ({"year": []}, "no training document"),
        ({"year": "late"}, "year holds numbers"),
        ({"day": {"min": "May"}}, "day holds dates"),
        ({"us.day": {"min": "1/1/2020"}}, "holds '1/1/2000', so it has no range of dates"),
        ({"party": {"min": "A", "max": "9,5"}}, "no range of numbers"),
        ({"year": {"from": 1}}, "takes min, max or both"),
        ({"year": len}, "is no text"),
        ("year > 1900", "is not a table of fields"),
    ],
)
def test_a_bad_selection_says_what_there_is(speeches, where, message):
    with pytest.raises(SemdistError, match=message):
        speeches[0].concordance("owl", where=where)


def test_an_export_has_no_fields(speeches, tmp_path):
    speeches[0].export(tmp_path / "copy")
    for path in filter(lambda path: path.is_file(), (tmp_path / "copy").rglob("*")):
        is_table = path.suffix == ".parquet"
        content = pd.read_parquet(path).to_csv().encode() if is_table else path.read_bytes()
        assert not any(text in content for text in (b"Tory", b"party", b"Speech")), path
    with pytest.raises(SemdistError, match="is an export"):
        _ = semdist.open(tmp_path / "copy").documents


def test_the_gate_judges_only_the_selected_text(night, tmp_path):
    recipe = SMALL.replace("MORE", "where = { spam = false }")

    def add(name, documents, spam):
        rows = ({"spam": spam, "text": "\n".join(map(" ".join, text))} for text in documents)
        write(tmp_path, {name: "\n".join(map(json.dumps, rows))})
        return night(recipe).status

    junk = [[["buy", "cheap", "pills", "online", "right", "now", "here"]] * 10] * 100
    assert add("a.jsonl", prose(100), False) == "promoted"
    assert add("b.jsonl", junk, True) == "promoted"
    assert add("b.jsonl", junk, False) == "held"
