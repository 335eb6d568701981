import json

import pytest

from semdist.corpus.formats.detect import Kind, recognize
from semdist.corpus.settings import ReadingSettings
from semdist.errors import SemdistError
from tests.corpus.support import tables

OWL = {"namespace": 0, "title": "Eule", "language": "de", "text": "Eulen jagen.  ^ Brehm, S. 3"}


def write(path, *pages):
    rows = (({"index": {"_type": "_doc", "_id": str(id)}}, page) for id, page in enumerate(pages))
    path.write_text("".join(f"{json.dumps(row)}\n" for pair in rows for row in pair))
    return path


def test_only_articles_are_kept_and_index_rows_are_not_counted(tmp_path):
    owl = {**OWL, "source_text": "[[Eule]]n jagen."}
    pages = {**OWL, "namespace": 1}, owl, {**OWL, "content_model": "json"}, {"namespace": 0}
    documents, sentences, tally = tables(write(tmp_path / "wiki.json", *pages))
    assert documents.to_pylist() == [{"id": "1", "title": "Eule", "sentences": 1}]
    assert sentences["text"].to_pylist() == ["Eulen jagen."]
    dropped = {f"rows.dropped.{reason}": 1 for reason in ("namespace", "not_wikitext", "empty")}
    assert tally == {"rows.read": 4, "rows.kept": 1, **dropped, "fields.read": 2, "fields.kept": 2}


def test_other_rows_may_have_an_index_and_a_namespace(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"index": {"a": 1}, "namespace": 4, "text": "Owls hunt."}))
    assert tables(path)[1]["text"].to_pylist() == ["Owls hunt."]


def test_a_dump_that_ends_in_an_index_row_is_refused(tmp_path):
    path = write(tmp_path / "wiki.json", OWL)
    path.write_text(path.read_text() + '{"index": {"_id": "2"}}\n')
    with pytest.raises(SemdistError, match=r"wiki\.json is cut short"):
        tables(path)


def test_a_dump_is_recognised_with_its_language_though_its_text_comes_late(tmp_path):
    path = write(tmp_path / "wiki.json", {"language": "de", "source_text": "x" * 20_000, **OWL})
    assert recognize(str(path), True, ReadingSettings()) == Kind("jsonl", "de")
    assert tables(path)[1]["text"].to_pylist() == ["Eulen jagen."]
