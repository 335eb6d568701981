import bz2
import gzip
import io
import lzma
import re
import runpy
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semdist import read_corpus
from semdist.corpus.formats import passages, wikipedia
from semdist.corpus.formats.opening import open_file
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError
from semdist.pipeline.tally import Tally
from tests.corpus.support import page, tables, tar, zstd


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


FILES = {
    "text": b"Owls hunt.\nMice hide.\n",
    "trees": b"(S1 (NNS Owls)\n (VBP hunt))\n(S1 (NNS Mice) (VBP hide))\n",
    "wikipedia": f"<mediawiki>\n{page('Owls hunt. Mice hide.')}\n</mediawiki>".encode(),
    "parquet": parquet(text=["Owls hunt. Mice hide."]),
    "jsonl": b'{"id": 1, "Text": "Owls hunt.\\nMice hide."}\n\n',
    "csv": b'id,TEXT\n\n1,"Owls hunt,\nMice ""hide""."\n,\n',
    "tsv": b'id\ttext\n1\t"Owls" hunt. Mice hide.\n',
    "wikiextractor": b'<doc id="1" url="u" title="Owl">\nOwl\n\nOwls hunt.\nMice hide.\n</doc>\n',
    "conllu": b"\n".join(
        b"1\t%s\t_\t_\t_\t_\t2\tnsubj\t_\t_\n2\t%s\t_\t_\t_\t_\t0\troot\t_\t_\n" % words
        for words in ((b"Owls", b"hunt"), (b"Mice", b"hide"))
    ),
}
EXPECTED = [[["owls", "hunt"], ["mice", "hide"]]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "MY CORPUS"


def sentences(path, content, **settings):
    path.write_bytes(content)
    return [document.sentences for document in read_corpus(path, **settings)]


@pytest.mark.parametrize("cases", ["inputs.toml", "text.toml"])
def test_the_shared_cases_hold(shared, cases):
    check = runpy.run_path(str(shared / "cases/check.py"))
    assert check["main"](shared / "cases" / cases) == 0


@pytest.mark.parametrize("compress", [bytes, bz2.compress, gzip.compress, lzma.compress, zstd])
@pytest.mark.parametrize("format", FILES)
def test_every_format_in_every_compression(path, format, compress):
    assert sentences(path, compress(FILES[format])) == EXPECTED
    assert sentences(path, tar({"a/b": compress(FILES[format])})) == EXPECTED
    assert sentences(path, compress(tar({"a/b": FILES[format]}))) == EXPECTED


@pytest.mark.parametrize("format", sorted(FILES.keys() - {"parquet"}))
def test_files_saved_on_windows(path, format):
    content = FILES[format].replace(b"\n", b"\r\n")
    assert sentences(path, b"\xef\xbb\xbf" + content) == EXPECTED
    assert sentences(path, content.decode().encode("utf-16"), encoding="utf-16") == EXPECTED


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_must_be_named(path, encoding):
    content = "Café".encode(encoding)
    with pytest.raises(SemdistError, match=r"MY CORPUS is not utf-8 .*`encoding`"):
        sentences(path, content)
    assert sentences(path, content, encoding=encoding) == [[["café"]]]


@pytest.mark.parametrize("compress", [bz2.compress, gzip.compress, lzma.compress, zstd])
def test_damaged_archives_are_refused(path, compress):
    whole = compress(" ".join(map(str, range(9000))).encode())
    middle = len(whole) // 2
    changed = whole[:middle] + b"damage" + whole[middle + 6 :]
    # Arrow writes zstd without the checksum that the zstd program adds.
    for damaged in [whole[:-9]] if compress is zstd else [whole[:-9], changed]:
        with pytest.raises(SemdistError, match="MY CORPUS"):
            sentences(path, damaged)


def test_every_bz2_stream_is_read_or_the_file_is_refused(path):
    first, second = bz2.compress(b"Owls hunt.\n"), bz2.compress(b"Mice hide.")
    assert sentences(path, first + second) == EXPECTED
    for rest in b"??" + second[2:], second + b"junk", second[:4], second[:-1], second[:-11]:
        with pytest.raises(SemdistError, match="MY CORPUS cannot be read"):
            sentences(path, first + rest)


def test_blank_lines_end_documents(path):
    path.write_text("\n\nOwls hunt. Mice\nhide!\n \t\n\n* * *\n\nVoles dig")
    documents, rows, tally = tables(path, "text")
    assert documents.to_pydict() == {"id": [None] * 2, "title": [None] * 2, "sentences": [3, 1]}
    assert rows["text"].to_pylist() == ["Owls hunt.", "Mice", "hide!", "Voles dig"]
    assert rows["labels"].null_count == rows["parents"].null_count == 4
    assert tally == {"paragraphs.read": 3, "paragraphs.kept": 2, "paragraphs.dropped.empty": 1}
    assert [document.id for document in read_corpus(path)] == ["MY CORPUS:1", "MY CORPUS:2"]
    assert sentences(path, b"") == []


@pytest.mark.parametrize("format", ["text", "trees"])
def test_long_documents_split_between_sentences(path, format):
    sentence = "Owls hunt" + " mice" * 297
    path.write_text((f"{sentence}. " if format == "text" else f"(S1 (NP {sentence}))\n") * 400)
    documents, rows, _ = tables(path, format)
    assert documents["sentences"].to_pylist() == [167, 167, 66]
    assert rows["tokens"].to_pylist() == [sentence.lower().split()] * 400


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("format", ["text", "parquet"])
def test_reading_in_pieces_changes_no_sentence(path, monkeypatch, format, wrapped):
    text = "".join(
        f"Dr. Owl didn't\npay {n}.5 cafe\u0301s. " + "Why? " * (n % 3) for n in range(99)
    )
    path.write_bytes(text.encode() if format == "text" else parquet(text=[text]))
    _, whole, tally = tables(path, format, wrapped=wrapped)
    monkeypatch.setattr(passages, "MAX_CHARACTERS", 100)
    documents, pieces, tally_of_pieces = tables(path, format, wrapped=wrapped)
    assert len(documents) > 20
    assert (pieces.to_pylist(), tally_of_pieces) == (whole.to_pylist(), tally)


def test_an_endless_sentence_is_cut_between_words_and_an_endless_word_refused(path, monkeypatch):
    monkeypatch.setattr(passages, "MAX_CHARACTERS", 100)
    words = [f"owl's-{n}.5" for n in range(300)]
    for gap in (" ", ";", "=" * 150):
        read = sentences(path, gap.join(words).encode(), format="text")
        assert [word for document in read for line in document for word in line] == words
        assert max(len(line) for document in read for line in document) < 20
    with pytest.raises(SemdistError, match="MY CORPUS has a word of over 100 characters"):
        sentences(path, b"owl " + b"o" * 300)


def test_parquet_columns_in_any_case_and_type(path):
    text = pa.array(["Owls hunt.", None, "...", "null"]).dictionary_encode()
    path.write_bytes(parquet(Other=[0] * 4, TEXT=text, Id=[5, 6, 7, None], title=list("abcd")))
    documents, _, tally = tables(path, "parquet")
    assert documents.to_pydict() == {"id": ["5", None], "title": ["a", "d"], "sentences": [1, 1]}
    assert tally == Tally.of("rows", 2, empty=2) | Tally.of("fields", 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (parquet(body=["Owls"]), "without a `text` column .*`text_column`.*: body"),
        (parquet(text=[1]), "holds int64"),
        (FILES["parquet"][:-20], "cut short"),
        (FILES["wikipedia"][:-12], "cut short, in 'Owl'"),
        (f"<mediawiki>{page('a < b') * 11}</mediawiki>".encode(), "11 of 11 pages .* 'Owl'"),
        (FILES["jsonl"] + b'{"text": "Ow', "cut short in line 3"),
        (FILES["wikiextractor"][:-8], "cut short"),
        (b'<?xml version="1.0" encoding="owl"?><mediawiki/>', "unknown encoding"),
        (b'<!DOCTYPE m [<!ENTITY a "owl">]><mediawiki>&a;</mediawiki>', "has a DOCTYPE"),
        ("猫が好きです。犬も好きです。".encode(), "without spaces.*`tokenizer`"),
    ],
    ids=range(10),
)
def test_bad_files_are_refused_with_their_name_and_the_cause(path, content, cause):
    with pytest.raises(SemdistError, match=f"MY CORPUS.*{cause}"):
        sentences(path, content)


def test_pages_are_kept_or_counted(path, monkeypatch):
    monkeypatch.setattr(wikipedia, "MAX_PAGE_BYTES", 2000)
    header = '<namespaces><namespace key="1">Dis</namespace><namespace key="14">Kat</namespace>'
    pages = [
        page("Old.</text></revision><revision><text>Eulen\n\njagen.[[kat:Vogel]]", "Eule: A", ""),
        page("Talk.", "Dis:Eule", ""),
        page("Talk.", extra="<ns>1</ns>"),
        page("#WEITERLEITUNG [[Eule]]", extra='<ns>0</ns><redirect title="Eule"/>'),
        page("#redirect [[Eule]]"),
        page("{{stub}}"),
        page("{}</text><model>json</model><text>{}"),
        page("owl " * 600),
        page("a & b"),
        page("Lost.").removeprefix("<page>"),
        page("&entity;"),
        page("Lost.").removesuffix("</page>"),
        page("old </text></revision><revision><text>" * 99 + "Neu"),
    ]
    path.write_text(
        f"<mediawiki><siteinfo>{header}</namespaces></siteinfo>{''.join(pages)}</mediawiki>"
    )
    monkeypatch.setattr(wikipedia, "_CHUNK_BYTES", 50)
    documents, rows, tally = tables(path, "wikipedia", wrapped=True)
    assert documents.to_pylist()[0] == {"id": "7", "title": "Eule: A", "sentences": 2}
    assert rows["text"].to_pylist() == ["Eulen", "jagen.", "Neu"]
    dropped = {"namespace": 2, "redirect": 2, "empty": 1, "not_wikitext": 1, "oversize": 1}
    dropped["malformed"] = 4
    assert tally == {"pages.read": 13, "pages.kept": 2} | {
        f"pages.dropped.{reason}": count for reason, count in dropped.items()
    }


@pytest.mark.parametrize(
    ("name", "pages"),
    [
        ("enwiki-tables", 5),
        ("bgwiki-utf16", 3),
        ("dewiki-2021", 2),
        ("enwiktionary-20150224-pages-articles-multistream", 300),
    ],
)
def test_real_dumps_account_for_every_page(shared, name, pages):
    documents, _, tally = tables(shared / f"data/dumps/{name}.xml.bz2", "wikipedia")
    assert tally.pop("pages.read") == pages
    assert sum(count for key, count in tally.items() if key.startswith("pages.")) == pages
    assert len(set(documents["id"].to_pylist())) == tally["pages.kept"]


def test_the_japanese_dump_has_all_its_pages(shared):
    tally = FileTally()
    with open_file(str(shared / "data/dumps/jawiki-2022.xml.bz2")) as file:
        header = wikipedia.read_header(file)
        pages = list(wikipedia.read_dump(wikipedia.whole_chunks(file), "", header, tally))
    assert len(pages) + tally["pages.read"] == 262
    assert not any(re.search(r"\[\[|\{\{|\bthumb\b|ファイル:", page.text) for page in pages)


def test_real_articles_hold_no_markup(shared):
    _, rows, tally = tables(shared / "data/dumps/enwiki-2022.xml.bz2", "wikipedia")
    assert (tally["pages.read"], tally["pages.kept"]) == (251, 139)
    markup = re.compile(r"\{\{|\[\[|\]\]|''|==|</|<ref|&\w+;|\dpx|\|\w+=|://")
    # A few articles are about brackets and quote them.
    assert sum(bool(markup.search(text)) for text in rows["text"].to_pylist()) < 10
    words = Counter(word for tokens in rows["tokens"].to_pylist() for word in tokens)
    frequent = {word for word, _ in words.most_common(2000)}
    assert words.total() > 650_000
    assert not frequent & {"ref", "nbsp", "thumb", "http", "www", "cite", "jpg", "px", "colspan"}
