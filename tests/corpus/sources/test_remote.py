"""Corpora on a web server, and on file systems that tell little about their files."""

import hashlib
import io
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from semdist import read_corpus
from semdist.builds.graph import build_graph
from semdist.corpus.ingest import pieces
from semdist.corpus.sources import hashes as sources
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError, UnreadableError
from semdist.recipe import load_recipe
from tests.corpus.support import dump

TEXT = "".join(f"Owls hunt {number} voles.\n\n" for number in range(2000)).encode()
RECIPE = '[vocabulary]\nmin_count = 1\n[corpus]\npaths = "{}"\n'


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, with the range requests and the sorting links of most others."""

    def send_head(self):
        path, wanted = Path(self.translate_path(self.path)), self.headers.get("Range")
        if not wanted or "rangeless" in path.name:
            return super().send_head()
        start, end = map(int, re.findall(r"\d+", wanted))
        content = path.read_bytes()[start : end + 1]
        self.server.sent += len(content)
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return io.BytesIO(content)

    def list_directory(self, path):
        links = ["?C=N;O=D", "../", "/", "#top", "mailto:a@example.org"]
        links += [child.name + "/" * child.is_dir() for child in Path(path).iterdir()]
        page = "".join(f'<a href="{link}">link</a>\n' for link in links).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        return io.BytesIO(page)

    def log_request(self, *_):
        self.server.requests.append((self.command, self.path))


@pytest.fixture
def web(tmp_path):
    (tmp_path / "www/corpus/more").mkdir(parents=True)
    (tmp_path / "www/corpus/a.txt").write_bytes(TEXT)
    (tmp_path / "www/corpus/more/b.jsonl").write_text('{"text": "Mice hide."}\n')
    handler = partial(Handler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.sent = 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def in_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "WHOLE_TEXT_BYTES", 1000)
    monkeypatch.setattr(pieces, "TEXT_PIECE_BYTES", len(TEXT) // 16)


@pytest.mark.parametrize(
    ("path", "documents"),
    [("/corpus/a.txt", 2000), ("/corpus/*.txt", 2000), ("/corpus", 2001), ("/", 2001)],
)
def test_a_web_entry_is_a_file_a_glob_or_a_folder(web, path, documents):
    assert len(list(read_corpus(web.url + path))) == documents


@pytest.mark.usefixtures("in_pieces")
def test_a_web_corpus_builds_as_a_local_one_and_is_not_fetched_for_a_plan(web, build, tmp_path):
    built = build(RECIPE.format(f"{web.url}/corpus/"))
    build_graph(load_recipe(tmp_path / "recipe.toml")).prepare()
    web.requests.clear()
    build_graph(load_recipe(tmp_path / "recipe.toml"))
    assert {method for method, path in web.requests if "." in path} == {"HEAD"}
    assert build('store = "other"\n' + RECIPE.format("www/corpus")).id == built.id


def test_the_pieces_of_a_dump_fetch_little_more_than_their_share(web, tmp_path):
    content = dump([f"Owls hunt. <!-- {'x' * 100_000} -->"] * 160)
    (tmp_path / "www/dump.xml").write_bytes(content)
    (tmp_path / "recipe.toml").write_text(RECIPE.format(f"{web.url}/dump.xml"))
    corpus = build_graph(load_recipe(tmp_path / "recipe.toml")).stages["corpus"]
    web.sent, tally = 0, FileTally()
    for _, pack in corpus.packs:
        *_, (piece, _) = corpus.reader.read_piece(pack.sources[0], pack.piece, None)
        tally.update(piece.tally)
    assert (len(corpus.packs), tally["pages.kept"]) == (4, 160)
    assert web.sent < 1.3 * len(content)


def test_what_a_web_server_cannot_give_is_refused_by_name(web, build, tmp_path):
    (tmp_path / "www/rangeless.txt").write_bytes(TEXT * 130)
    with pytest.raises(SemdistError, match=r"rangeless\.txt does not answer range requests"):
        build(RECIPE.format(f"{web.url}/rangeless.txt"))
    with pytest.raises(SemdistError, match=r"b\.txt does not exist"):
        read_corpus(f"{web.url}/b.txt")
    (tmp_path / "www/corpus/c.jsonl").write_text("<html>502 Bad Gateway</html>")
    with pytest.raises(UnreadableError, match=r"c\.jsonl is an HTML page"):
        read_corpus(f"{web.url}/corpus")


class Bare(MemoryFileSystem):
    """Tells only a file's size."""

    protocol = "bare"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.rpartition("://")[2])

    def info(self, path, **options):
        return {key: value for key, value in super().info(path).items() if key != "created"}


class Hub(Bare):
    """Also tells a file's Git object id, as huggingface_hub does."""

    protocol = "hub"

    def info(self, path, **options):
        return {**super().info(path), "blob_id": hashlib.sha1(self.cat_file(path)).hexdigest()}


@pytest.fixture
def remote(tmp_path, monkeypatch, in_pieces):
    """Puts TEXT on a file system, and gives its URL and a list that grows as it is hashed."""

    def put(kind):
        fsspec.register_implementation(kind.protocol, kind, clobber=True)
        kind().pipe_file(url := f"{kind.protocol}://{tmp_path.name}/a.txt", TEXT)
        hashed, hash_file = [], sources.hash_file
        monkeypatch.setattr(sources, "hash_file", lambda url: hashed.append(url) or hash_file(url))
        return url, hashed

    return put


@pytest.mark.parametrize(("kind", "for_build", "for_plan"), [(Hub, 1, 0), (Bare, 2, 1)])
def test_a_file_is_not_hashed_for_each_piece(remote, build, tmp_path, kind, for_build, for_plan):
    url, hashed = remote(kind)
    built = build(RECIPE.format(url))
    assert (len(built.artifact("corpus").needs), len(hashed)) == (16, for_build)
    build_graph(recipe := load_recipe(tmp_path / "recipe.toml")).prepare()
    hashed.clear()
    build_graph(recipe)
    assert len(hashed) == for_plan
    kind().pipe_file(url, TEXT.replace(b"Owls", b"Cats"))
    assert build(RECIPE.format(url)).frequencies("cats")["count"].tolist() == [2000]


@pytest.mark.parametrize("kind", [Hub, Bare])
def test_pieces_of_a_file_that_changed_under_them_are_not_kept(remote, build, monkeypatch, kind):
    url, _ = remote(kind)
    paragraphs = pieces.Piece.paragraphs

    def overwriting(piece, *arguments):
        kind().pipe_file(url, TEXT.replace(b"Owls", b"Cats"))
        return paragraphs(piece, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(pieces.Piece, "paragraphs", overwriting)
        with pytest.raises(SemdistError, match="changed while it was read"):
            build(RECIPE.format(url))
    kind().pipe_file(url, TEXT)
    assert build(RECIPE.format(url)).frequencies(["owls", "cats"])["count"].tolist() == [2000, 0]
