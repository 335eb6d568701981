import bz2
import gzip
import io
import random
import re
import subprocess
import sys
from itertools import chain

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from semdist import read_corpus
from semdist.builds.graph import build_graph
from semdist.corpus.formats import bzip
from semdist.corpus.formats.opening import File, explained
from semdist.corpus.formats.wikipedia import Header, read_dump
from semdist.corpus.ingest import pieces
from semdist.corpus.tally import FileTally, entry_accounts
from semdist.errors import SemdistError
from semdist.recipe import load_recipe
from tests.corpus.support import dump, tar
from tests.support import hashes

RANDOM = random.Random(0)
TEXTS = [
    " ".join(f"é{RANDOM.randrange(500)}" for _ in range(RANDOM.choice([1, 30, 300])))
    for _ in range(400)
]
TEXTS[200] = " ".join(TEXTS)
XML = dump(TEXTS)


def streams(xml, size):
    return b"".join(bz2.compress(xml[at : at + size]) for at in range(0, len(xml), size))


FORMS = {
    "plain": XML,
    "one stream": bz2.compress(XML, 1),
    "many streams": streams(XML, 30_001) + bz2.compress(b""),
    "gzip": gzip.compress(XML),
    "utf-16": bz2.compress(XML.decode().encode("utf-16")),
}


def in_pieces(path, content, count):
    """Not through `open_file`, whose look at the head would find a small file's damage first."""
    path.write_bytes(content)
    texts = []
    for index in range(count):
        with explained(str(path)), path.open("rb") as raw:
            file = File(str(path), "bz2" if content.startswith(b"BZh") else None, b"", raw, raw)
            chunks = pieces.Piece(index, count).chunks(file, len(content), None)
            texts += (p.text for p in read_dump(chunks, "it", Header("en", {}), FileTally()))
    return texts


@pytest.mark.parametrize("count", [1, 2, 7, 23])
@pytest.mark.parametrize("form", ["plain", "one stream", "many streams"])
def test_pieces_hold_each_page_once(tmp_path, form, count):
    assert in_pieces(tmp_path / "a", FORMS[form], count) == TEXTS


def test_a_cut_at_any_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(bzip, "_WINDOW_BYTES", 13)
    xml = dump(["a", "b", "c"])
    for content in xml, streams(xml, 59):
        assert in_pieces(tmp_path / "a", content, len(content)) == ["a", "b", "c"]


def test_a_mark_inside_a_block_is_passed_over():
    # A block lists the bytes that it uses as bits, and these spell the mark of a block.
    used = [byte for byte in range(48) if 0x314159265359 >> 47 - byte & 1]
    content = bytes(used) * 3
    packed = bz2.compress(content) * 2
    assert f"{int.from_bytes(packed):b}".count(f"{0x314159265359:048b}") == 4
    assert [block for _, block in bzip.blocks(io.BytesIO(packed), 0)] == [content] * 2
    assert [block for _, block in bzip.blocks(io.BytesIO(packed[6:]), 6)] == [content]


def test_a_randomised_block_is_read():
    # Randomising changes nothing in a block's first 600 bytes, so its flag can just be set.
    packed = bytearray(bz2.compress(b"Owls hunt."))
    packed[14] |= 0x80
    assert list(bzip.blocks(io.BytesIO(packed))) == [(4, b"Owls hunt.")]


def test_python_may_exit_while_a_daemon_thread_decodes():
    script = """
import bz2, io, threading
from semdist.corpus.formats.bzip import blocks
packed, started = bz2.compress(bytes(range(256)) * 300) * 10**4, threading.Event()
def decode():
    for _ in blocks(io.BytesIO(packed)):
        started.set()
for _ in range(2):
    threading.Thread(target=decode, daemon=True).start()
started.wait()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_stream_that_lacks_a_whole_block_is_refused():
    bits = "0" + f"{int.from_bytes(FORMS['one stream']):b}"
    _, second, third, *_ = (mark.start() for mark in re.finditer(f"{0x314159265359:048b}", bits))
    bits = bits[:second] + bits[third : bits.rindex(f"{0x177245385090:048b}") + 80]
    packed = (int(bits, 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8))
    with pytest.raises(OSError, match=r"the bz2 stream that ends at byte .* is damaged"):
        list(bzip.blocks(io.BytesIO(packed)))


def test_damage_at_any_byte_is_found_or_changes_nothing(tmp_path):
    whole = streams(dump(["a", "b", "c"]), 120)
    refused = 0
    for at in range(3, len(whole)):
        with pytest.raises(SemdistError):
            in_pieces(tmp_path / "a", whole[:at], 3)
        try:
            flipped = whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]
            assert in_pieces(tmp_path / "a", flipped, 3) == ["a", "b", "c"]
        except SemdistError:
            refused += 1
    assert refused > 0.9 * len(whole)


@pytest.fixture
def build_dump(build, executor, tmp_path, monkeypatch):
    def run(content):
        monkeypatch.setattr(pieces, "PIECE_BYTES", len(content) // 4 + 1)
        (tmp_path / "dump").write_bytes(content)
        return build('[corpus]\npaths = "dump"', on=executor)

    return run


@pytest.mark.parametrize("form", ["one stream", "gzip", "utf-16"])
def test_workers_share_one_dump(build_dump, tmp_path, form):
    built = build_dump(FORMS[form])
    corpus = built.artifact("corpus")
    assert len(corpus.needs) == 4
    read = [
        corpus.needs[shard["need"]].read_table(f"sentences/{shard['name']}.parquet")["text"]
        for shard in corpus.info["shards"]
    ]
    assert [text for column in read for text in column.to_pylist()] == TEXTS
    account = {"pages.read": 400, "pages.kept": 400, "words": len(" ".join(TEXTS).split())}
    assert entry_accounts(corpus, built.provenance) == {str(tmp_path / "dump"): account}


SHORT = [text for text in TEXTS if len(text) < 9000]
LARGE = {
    "paragraphs": ("\ufeff" + "\r\n \r\n".join(f"{t}\r\nmore" for t in SHORT)).encode(),
    "lines": "\n".join(SHORT).encode(),
    "one line": " ".join(SHORT[:100]).encode(),
    "row groups": pd.DataFrame({"text": SHORT}).to_parquet(row_group_size=70),
    "packed": gzip.compress("\n".join(SHORT).encode()),
}


@pytest.mark.parametrize("form", LARGE)
def test_the_pieces_of_a_large_text_add_up_to_the_whole(build, tmp_path, monkeypatch, form):
    monkeypatch.setattr(pieces, "WHOLE_TEXT_BYTES", 1000)
    monkeypatch.setattr(pieces, "TEXT_PIECE_BYTES", len(LARGE[form]) // 8)
    (tmp_path / "text").write_bytes(LARGE[form])
    corpus = build('[corpus]\npaths = "text"').artifact("corpus")
    assert len(corpus.needs) == (1 if form == "packed" else 8)
    read = [
        corpus.needs[shard["need"]].read_table(f"sentences/{shard['name']}.parquet")["text"]
        for shard in corpus.info["shards"]
    ]
    sentences = [text.split() for column in read for text in column.to_pylist()]
    documents = list(read_corpus(tmp_path / "text"))
    whole = [sentence for document in documents for sentence in document.sentences]
    assert [*chain(*sentences)] == [*chain(*whole)]
    assert sentences == whole or form == "one line"
    if form in ("paragraphs", "row groups"):
        assert sum(shard["documents"] for shard in corpus.info["shards"]) == len(SHORT)


def test_a_script_without_spaces_is_refused_in_fewer_row_groups_than_pieces(
    build, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "WHOLE_TEXT_BYTES", 100)
    monkeypatch.setattr(pieces, "TEXT_PIECE_BYTES", 200)
    pd.DataFrame({"text": ["フクロウは夜に狩りをする。"] * 9}).to_parquet(tmp_path / "text")
    with pytest.raises(SemdistError, match="without spaces"):
        build('[corpus]\npaths = "text"')


def test_a_build_resumes_after_its_finished_pieces(build_dump, tmp_path):
    corpus = build_dump(FORMS["many streams"]).artifact("corpus")
    before = hashes(tmp_path / "store/artifacts")
    kept = tmp_path / "store" / corpus.manifest["needs"][0]["path"] / "manifest.json"
    written = kept.stat().st_mtime_ns
    corpus.folder.remove()
    corpus.needs[1].remove("manifest.json")
    corpus.needs[2].remove()
    build_dump(FORMS["many streams"])
    assert (hashes(tmp_path / "store/artifacts"), kept.stat().st_mtime_ns) == (before, written)


def test_a_dump_in_pieces_is_judged_whole(build_dump):
    # All in one piece, of which they are over a tenth.
    texts = ["a < b"] * 30 + ["owls hunt"] * 370
    assert build_dump(dump(texts)).artifact("corpus").info["account"]["pages.kept"] == 370
    with pytest.raises(SemdistError, match=r"dump: 50 of 420 pages are malformed.* 'Page 0'"):
        build_dump(dump(texts + ["a < b"] * 20))
    with pytest.raises(SemdistError, match=r"dump.* cut short"):
        build_dump(FORMS["one stream"][:-5000])


class Flaky(MemoryFileSystem):
    """Its connection drops once, in the middle of a file."""

    protocol, drops = "flaky", 0

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("flaky://").lstrip("/")

    def _open(self, path, mode="rb", **options):
        class Stream(io.BytesIO):
            def read(self, size=-1):
                if Flaky.drops and self.tell() > 20_000:
                    Flaky.drops -= 1
                    raise ConnectionResetError("dropped")
                return super().read(size)

        return Stream(self.store[self._strip_protocol(path)].getvalue())


@pytest.mark.parametrize(
    ("form", "piece_bytes"), [("one stream", 50_000), ("one stream", 10**9), ("tar", 10**9)]
)
def test_a_dropped_connection_is_tried_again(tmp_path, monkeypatch, form, piece_bytes):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    fsspec.filesystem("memory").pipe("/dump", FORMS.get(form) or tar({"a": FORMS["gzip"]}))
    (tmp_path / "r.toml").write_text('[corpus]\npaths = "flaky://dump"')
    graph = build_graph(load_recipe(tmp_path / "r.toml"))
    Flaky.drops, kept = 1, 0
    for _, pack in graph.stages["corpus"].packs:
        pack.write(graph.store, None)
        kept += graph.store.find(pack.spec).info["files"][0]["account"].get("pages.kept", 0)
    assert (Flaky.drops, kept) == (0, len(TEXTS))
