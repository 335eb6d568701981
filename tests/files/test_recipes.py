"""Tables with named columns, from a recipe to the store."""

import pytest

from semdist.composed.config import ComposedTable
from semdist.composed.examples import Examples
from semdist.composed.listings import TextFile
from semdist.errors import SemdistError
from semdist.scoring.config import EvaluationTable
from tests.files.test_reader import workbook
from tests.support import CORPUS, TOPIC_OF, write_planted

WORDS = sorted(TOPIC_OF)
ROWS = [[*WORDS[n : n + 3], n % 7, n * n / 4] for n in range(9)]


def test_named_columns_of_a_workbook_give_what_plain_files_do(build, tmp_path):
    write_planted(tmp_path, files=1)
    (tmp_path / "corpus/study.xlsx").write_bytes(workbook(data=[list("abcxy"), *ROWS]))
    for name, header, row in [
        ("pairs.csv", "first,second,rating\n", "{0} {1},{2},{3}\n"),
        ("scans.csv", "adjective,noun,v1,v2\n", "{0},{1},{3},{4}\n"),
        ("units.txt", "", "{1} {2}\n"),
    ]:
        (tmp_path / name).write_text(header + "".join(row.format(*cells) for cells in ROWS))
    recipe = f"""{CORPUS}
        [counts.near]
        [spaces.s]
        model = "explicit"
        counts = "near"
        [composed.plain]
        space = "s"
        units = "units.txt"
        [composed.named]
        space = "s"
        units = {{ path = "corpus/study.xlsx", text = "{{b}} {{c}}" }}
        [evaluation]
        compositions = ["additive"]
        benchmarks = ["pairs.csv",
          {{ path = "corpus/study.xlsx", first = "{{a}} {{b}}", second = 3, rating = "x" }}]
        activations = ["scans.csv",
          {{ path = "corpus/study.xlsx", adjective = "a", noun = "b", activity = "x:y" }}]
    """
    built = build(recipe)
    items = built.artifact("evaluation.data").folder.read_table
    assert items("study.xlsx.parquet").equals(items("pairs.csv.parquet"))
    assert items("activations/study.xlsx.parquet").equals(items("activations/scans.csv.parquet"))
    named, plain = (built.artifact(f"composed.{name}.units").folder for name in ("named", "plain"))
    assert named.read_table("texts/00000.parquet").equals(plain.read_table("texts/00000.parquet"))

    changed = build(recipe.replace('rating = "x"', 'rating = "y"').replace("{b} {c}", "{a}"))
    ratings = changed.artifact("evaluation.data").folder.read_table("study.xlsx.parquet")["rating"]
    assert sorted(ratings.to_pylist()) == [row[4] for row in ROWS]
    texts = changed.artifact("composed.named.units").folder.read_table("texts/00000.parquet")
    assert texts["text"].to_pylist() == WORDS[:9]


def test_a_tasks_named_columns_are_read_and_enter_its_key(tmp_path):
    (tmp_path / "mine.csv").write_text(
        "review,x,y\n" + "".join(f"text {n},{n % 2},{n % 3}\n" for n in range(20))
    )

    def identity(**columns):
        table = ComposedTable.parse({"space": "s", "task": {"path": "mine.csv", **columns}}, "")
        return Examples.of(table.task, tmp_path, None, "[composed.x]").identity()

    assert identity(text=1, label="x") != identity(text=1, label="y")
    with pytest.raises(SemdistError, match="hold the text and the label"):
        identity()


@pytest.mark.parametrize(
    ("name", "content", "is_table"),
    [
        ("a.txt", "id,text\n1,owls\n", False),
        ("a.csv", "owls hunt\nmice, voles\nbats\nhares\n", False),
        ("a.csv", "word\nsentence\nbook\n", False),
        ("a.csv", "text\nowls, mice\n", True),
        ("a.tsv", "id\tSentence\n1\towls\n", True),
    ],
)
def test_units_are_a_table_only_under_a_header(tmp_path, name, content, is_table):
    (tmp_path / name).write_text(content)
    assert ("columns" in TextFile.at(str(tmp_path / name), {}, {}, "").identity()) == is_table


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"path": "a.csv", "ratnig": 3}, "unknown key 'ratnig'. Did you mean 'rating'"),
        ({"first": 1}, "path' is required"),
        ({"path": "a.csv", "first": 1.5}, "first = 1.5"),
        ({"path": "a.csv", "metric": "kendall"}, "'spearman' or 'pearson'"),
    ],
)
def test_a_mistaken_entry_is_explained(entry, cause):
    with pytest.raises(SemdistError, match=cause):
        EvaluationTable.parse({"benchmarks": [entry]}, "[evaluation]")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b" \n\n", "has no texts"),
        ("a.csv", b"id,text\n1,\n", "has no texts"),
        ("a.txt", "café".encode("cp1252"), "is not UTF-8"),
        ("a.txt", "owls".encode("utf-16-le"), "is not UTF-8"),
        ("a.txt", b"owls\n(NP (JJ old) (NN owl)\n", "line 2: .* is not a tree"),
    ],
)
def test_a_bad_units_file_is_refused_before_anything_runs(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SemdistError, match=f"{name}.*{cause}"):
        TextFile.at(str(tmp_path / name), {}, {}, "")
