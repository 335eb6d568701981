"""Files in the formats that semdist reads, and a look at what the reader makes of one."""

import io
import tarfile
import zipfile

import pyarrow as pa

from semdist.corpus.formats.batches import DOCUMENTS, SENTENCES
from semdist.corpus.formats.detect import recognize
from semdist.corpus.ingest.reader import Reader
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.tally import FileTally


def page(text, title="Owl", extra="<ns>0</ns>"):
    revision = f"<revision><id>99</id><text>{text}</text></revision>"
    return f"<page><title>{title}</title>{extra}<id>7</id>{revision}</page>"


def dump(texts, language="en"):
    pages = "\n".join(page(text, f"Page {number}") for number, text in enumerate(texts))
    return f'<mediawiki xml:lang="{language}">\n{pages}\n</mediawiki>\n'.encode()


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def batches(path, **settings):
    parsed, tally = ReadingSettings(**settings), FileTally()
    kind = recognize(str(path), True, parsed)
    found = list(Reader.of(parsed, [(str(path), kind)]).read(str(path), kind, tally))
    for batch in found:
        batch.sentences.validate(full=True)
        assert (pa.schema(list(batch.documents.schema)[:3]), batch.sentences.schema) == (
            DOCUMENTS,
            SENTENCES,
        )
        assert sum(batch.documents["sentences"].to_pylist()) == len(batch.sentences)
    return found, dict(tally)


def tables(path, format=None, **settings):
    found, tally = batches(path, format=format, **settings)
    documents = pa.concat_tables(batch.documents.select(DOCUMENTS.names) for batch in found)
    return documents, pa.concat_tables(batch.sentences for batch in found), tally
