import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from semdist.cli.planning import show
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile
from semdist.evaluation.custom.pairs import OWN_PAIRS

PAIRS = [["barn owl", "hawk, young", 6.5], ["nan", "null", 1], ["rice", "salt; flour", 3]]


def read(text):
    return OWN_PAIRS.read([DataFile("mine.csv", text.encode() if isinstance(text, str) else text)])


@pytest.mark.parametrize(
    "text",
    [
        'first,second,rating\nbarn owl,"hawk, young",6.5\nnull,nan,1\nrice,salt; flour,3\n',
        'barn owl,"hawk, young",6.5\nnull,nan,1\nrice,salt; flour,3',
        "6.5\tbarn owl\thawk, young\r1\tnull\tnan\r3\trice\tsalt; flour\r",
        # A German Excel, with a title, a note and empty rows.
        "\ufeffStudie 2, März;;\r\nn =;24;\r\n;;\r\nAusdruck;Vergleich;Urteil\r\n"
        'barn owl;hawk, young;6,5\r\n;;\r\nnull;nan;1\r\nrice;"salt; flour";3\r\n;;\r\n',
        # R's write.csv, and pandas with its index.
        '"","prime","target","Mean rating (1-7)","sd"\n"1","barn owl","hawk, young",6.5,1\n'
        '"2","null","nan",1,2\n"3","rice","salt; flour",3,NA\n',
        ',a,b,how alike\n0,barn owl,"hawk, young",6.5\n1,null,nan,1\n2,rice,salt; flour,3\n',
        "sep=|\nID|SCORE|Note|Phrase 2|Phrase 1\n7|6.5|odd|hawk, young|barn  owl \n"
        "8|1||nan|null\nID|SCORE|Note|Phrase 2|Phrase 1\n9|3e0||salt; flour|rice\n",
        '# made on 3 May, 2024, by me\nw1, w2, sim\nbarn owl, "hawk, young", 6.5\nnull, nan, 1\n'
        "rice, salt; flour, 3\n",
        '"barn owl" "hawk, young" 6.5\nnull  nan 1\nrice "salt; flour" 3\n',
    ],
)
def test_a_table_as_people_save_it_gives_the_same_pairs(text):
    assert read(text)[["first", "second", "rating"]].to_numpy().tolist() == PAIRS


def test_a_row_for_each_rating_equals_a_column_for_each_rater():
    long = read(
        "participant,word1,word2,rating,rt\nr1,owl,hawk,7,512\nr2,hawk,owl,5,430\nr1,owl,soup,1,3\n"
        "r1,mast,sail,6,900\nr2,mast,sail,4,711\n"
    )
    wide = read("word1,word2,r1,r2,mean\nowl,soup,1,NA,1\nowl,hawk,7,5,6\nmast,sail,6,4,5\n")
    assert long.equals(wide)
    assert long.loc[0, ["item", "rating"]].tolist() == ["hawk / owl", 6]
    assert dict(zip(long["raters"][0], long["test"][0], strict=True)) == {"r1": 7, "r2": 5}


@pytest.mark.parametrize(
    ("cells", "ratings"),
    [
        (["800", "998", "1,001"], [800, 998, 1001]),
        (["800", "998,5", "1.001"], [800, 998.5, 1001]),
        (["1,125", "2,500", "7"], [1.125, 2.5, 7]),
    ],
)
def test_a_column_decides_whether_its_commas_part_thousands(cells, ratings):
    rows = (f"a{n};b;{cell}" for n, cell in enumerate(cells))
    assert read("\n".join(["first;second;rating", *rows]))["rating"].tolist() == ratings


def test_columns_and_rows_that_look_like_something_else():
    subjects = read("left,right,S1,S2,S3,mean\nowl,hawk,7,5,6,6\na,b,1,1,1,1\nc,d,2,3,4,3")
    assert subjects["item"].tolist() == ["a / b", "c / d", "hawk / owl"]
    assert subjects.attrs["columns"] == ["left", "right", "S1", "S2", "S3"]
    assert len(read("owl,hawk,7\na,b,1\nfirst,second,5\nc,d,2")) == 4


def test_a_priming_sheet_with_a_skipped_trial_and_mixed_case():
    items = read(
        "subject,prime,target,relation,score,RT\n1,Cat,dog,coordinate,6,500\n2,cat,dog,,5,510\n"
        "3,dog,CAT,coordinate,NA,NA\n1,a,b,unrelated,1,700\n1,c,d,synonym,7,400"
    )
    assert items["rating"].tolist() == [1, 7, 5.5]
    assert items.attrs["tally"] == {"rows.read": 5, "rows.kept": 4, "rows.dropped.no_rating": 1}


def test_a_split_keeps_development_ratings_out_of_the_test():
    items = read("first,second,rating,split\na,b,1,test\na,b,7,DEV\nc,d,2,\ne,f,3,test\ng,h,4,dev")
    assert items["rating"].fillna(0).tolist() == [1, 2, 3, 0]
    assert OWN_PAIRS.development(items)["dev"].tolist() == [[7], [4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("owl,wren,\nowl,hawk,7\na,b,1\nc,d,2", "line 1: 'owl' and 'wren' have no rating"),
        ("owl,wren,n/a\nowl,hawk,7\na,b,1\nc,d,2", "line 1: 'owl' and 'wren' have no rating"),
        ("x,y,z\nowl,wren,\nowl,hawk,7\na,b,1\nc,d,2", "line 2: 'owl' and 'wren' have no rating"),
        ("w1,w2,score\nowl,wren,high\na,b,1\nc,d,2", "line 2: 'high' under score is not a number"),
        ("w1,w2,score\na,b,1\nc,d,2\nTotal,,3", "line 4: a text is missing"),
        ("w1,w2,score\na,b,1\nc,d,2\ne,f,6,5", "line 4: 4 cells stand in 3 columns"),
        ("a,b,1,7\nc,d,2,6\ne,f,3,5", "which of 'column 3', 'column 4' holds the rating"),
        ("x,y,z,score\na,b,c,1\nd,e,f,2", "which of 'x', 'y', 'z' hold the two texts"),
        ("w1,w2,score,relation\na b,c d,1,adj-noun", "line 2: There is no relation 'adj-noun'"),
        ("w1,w2,score,split\na,b,1,train", "line 2: the split is 'test' or 'dev'"),
        ("w1,w2,score\na,b,1\nb,a,2\nc,d,2", "has 2 pairs to test on"),
        ("prime,target,RT\na,b,500\nc,d,600\ne,f,700", "which of .* holds the rating"),
        ("owl,wren,#DIV/0!\na,b,1\nc,d,2\ne,f,3", "line 1: '#DIV/0!' under column 3 is not"),
        ("w1,w2,r1,r2,r3\na,b,1,2,1 200\nc,d,3,4,1 300", "line 2: '1 200' under r3 is not"),
        ("w1,w2,age,RT\na,b,20,500\nc,d,30,600", "which of 'age', 'RT' holds the rating"),
        ("w1,w2,score,p1,p2\na,b,1,.1,.2\nc,d,2,.3,.4", "'score', 'p1', 'p2' hold the ratings"),
        ("x,y,z\nowl,wren,high\na,b,1\nc,d,2\ne,f,3", "whether line 2 is the header"),
        ("w1,w2,score,rater\na,b,1,ann\nc,d,2,\ne,f,3,", "line 3: the rater is missing"),
        ("w1,day,score\na,2024-03-01,1\nb,2024-03-02,2", "hold the two texts"),
        ("w1,w2,score,rater,subject\na,b,1,x,y", "which of 'rater', 'subject' holds the rater"),
        ("old,A,1\nrun,V,2\nowl,N,3", "hold the two texts"),
        ("w1,w2,score\n", "has no row with two texts and a rating"),
        (b"PK\x03\x04\xff", "is a workbook"),
        ("café,thé,1".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(text, cause):
    with pytest.raises(SemdistError, match=f"^mine.csv.*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("named", "items", "ratings"),
    [
        ({"first": "{adj} {noun}", "second": 3}, ["old man / sage"], [1]),
        ({"first": "noun", "second": "gloss", "rating": "rt"}, ["man / sage"], [500]),
        ({"first": 1, "second": 2, "rating": ["ann", "Bob"]}, ["man / old"], [6, 7]),
        ({"first": 1, "second": 2, "rating": "ann:bob"}, ["man / old"], [6, 7]),
    ],
)
def test_named_columns_come_before_the_usual_names(named, items, ratings):
    data = b"adj noun gloss score RT ann bob\nold man sage 1 500 6 7\nq r s 2 6 3 3\nt u v 3 7 4 4"
    found = OWN_PAIRS.read([DataFile("mine.txt", data, named)])
    assert (found["item"][:1].tolist(), found["test"][0]) == (items, ratings)


@pytest.mark.parametrize(
    ("text", "named", "first"),
    [
        ("old\tnew\tA\t1.5\nrun\tgo\tV\t6\nowl\tbird\tN\t7", {}, "bird / owl"),
        ("owl-n bird-n 7\nold-j new-j 1.5\nrun-v go-v 6", {}, "bird / owl"),
        ("w1 w2 mean all..\nowl bird 7 7 7\nold new 1.5 1 2 1 2\nrun go 6 6", {}, "bird / owl"),
        ("w1,w2,score,relation\na b,c,7,synonym\nd,e f,6,part-of\ng,h,1.5,none", {}, "a b / c"),
        ("7\ta\tb\n6\tc\td\tsee notes\n1.5\te\tf", {"first": 2, "second": 3}, "a / b"),
        ("a-n b-n 7\nc-j d-j 6\ne-v f-v 1.5", {"first": "{1}", "second": "{2}"}, "a-n / b-n"),
        ("b a c 7\ne d f 6\nh g i 1.5", {"first": "{2} {1}", "second": 3}, "a b / c"),
        ("a b c d 7\ne f g h 6\ni j k l 1.5", {"first": [1, 2], "second": "3:4"}, "a b / c d"),
    ],
)
def test_the_layouts_of_published_files_are_read(text, named, first):
    items = OWN_PAIRS.read([DataFile("mine.txt", text.encode(), named)])
    assert (items["item"][0], items["rating"].tolist()) == (first, [7, 6, 1.5])
    assert items["relation"].isna().all()


def test_a_column_that_makes_the_subsets_keeps_its_own_role():
    data = b"w1,w2,sim,relation\na b,c d,1,noun-noun\ne f,g h,2,verb-object\ni j,k l,3,noun-noun"
    items = OWN_PAIRS.read([DataFile("mine.csv", data, {"by": "relation"})])
    assert items["relation"].tolist() == [subset for (subset,) in items["subsets"]]


def test_a_plan_shows_the_columns_that_it_takes(tmp_path, capsys):
    (tmp_path / "owls.txt").write_text("The owl hunts at night.")
    (tmp_path / "mine").write_text("x,y,POS,alike\nowl,hawk,N,1\nrun,go,V,2\nold,new,A,3")
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('corpus.paths = "owls.txt"\nevaluation.benchmarks = [{path="mine", by=3}]')
    show(recipe)
    assert "mine.txt: first = x; second = y; rating = alike; by = POS\n" in capsys.readouterr().out


def test_a_first_pair_that_spells_a_usual_name_is_no_header():
    data = b"score,goal,5\na,b,1\nc,d,2\ne,f,3"
    items = OWN_PAIRS.read([DataFile("mine.txt", data, {"first": 1, "second": 2})])
    assert items["rating"].tolist() == [1, 2, 3, 5]


texts = st.text(" ab1,;|\"'\n", min_size=1, max_size=8).filter(str.strip)


@given(
    st.lists(st.tuples(texts, texts, st.integers(0, 70)), min_size=3, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\r\n", ""]),
)
@example([("1", "1", 0), (";", "\n;", 0), (";", "\n;", 0)], ",", "\r\n")
@example([("1", "1", 0), ("1", "1", 0), ("1", "a,b;", 0)], ",", "")
def test_what_a_csv_writer_writes_is_read_back(rows, delimiter, end):
    rows = [(f"x{n} {a}", f"y{b}", rating / 10) for n, (a, b, rating) in enumerate(rows)]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("first", "second", "rating"), *rows])
    expected = [[" ".join(a.split()), " ".join(b.split()), rating] for a, b, rating in rows]
    text = file.getvalue().removesuffix("\r\n") + end
    assert read(text)[["first", "second", "rating"]].to_numpy().tolist() == expected
