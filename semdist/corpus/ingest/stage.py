"""The corpus stage: workers turn files, packs of them and pieces of large ones into shards."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import ClassVar

from pydantic import InstanceOf

from semdist.corpus.ingest.earlier import Earlier
from semdist.corpus.ingest.language import require_english
from semdist.corpus.ingest.packs import Pack, packs_of
from semdist.corpus.ingest.pieces import Unpacked, must_unpack, unpack
from semdist.corpus.ingest.reader import Reader
from semdist.corpus.sources.hashes import Source
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError
from semdist.files.access import with_retries
from semdist.pipeline.executor import Call
from semdist.pipeline.job import Job
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Artifact, Json, fingerprint
from semdist.store.store import Store

_SAMPLES = 16


class Corpus(Stage):
    """The stage that reads the corpus, and lists the shards of all its files.

    Each pack's shards are an artifact, which every corpus with those files shares.
    """

    kind: ClassVar[str] = "corpus"

    sources: list[InstanceOf[Source]]
    reader: InstanceOf[Reader]
    stop_words: list[str] | None = None
    """The user's list, which is passed on to the vocabulary. It changes no shard."""
    earlier: InstanceOf[Earlier] = Earlier()
    """Where files and parses are copied from. It changes no shard either."""

    @cached_property
    def packs(self) -> list[tuple[str, Pack]]:
        """Each pack with its role. Held-out files are never packed with training files."""
        return [
            (role, pack)
            for role in ("train", "dev", "test")
            for pack in packs_of([s for s in self.sources if s.role == role], self.reader)
        ]

    @property
    def absent_bytes(self) -> int:
        """The size of a dump that is still to be downloaded."""
        return sum(source.size for source in self.sources if not source.sha256)

    def identity(self) -> Json:
        return {
            "files": [[role, pack.spec.key] for role, pack in self.packs],
            "tokenizer": asdict(self.reader.tokenizer),
            "stop_words": self.stop_words,
        }

    def samples(self) -> tuple[str, ...]:
        """One file of each entry of `paths`, for a worker to show that it reaches them."""
        return tuple({source.entry: source.url for source in self.sources}.values())[:_SAMPLES]

    def explain(self, store: Store, before: Json) -> str:
        missing = (pack for _, pack in self.packs if not store.find(pack.spec))
        unread = {source.url for pack in missing for source in pack.unread(self.earlier)}
        if not unread and before.get("stop_words", self.stop_words) != self.stop_words:
            return "stop_words changed"
        absent = self.absent_bytes
        download = f", after a download of {absent / 1e6:,.1f} MB" if absent else ""
        return f"{len(unread):,} of {len(self.sources):,} files to read{download}"

    def finished_tasks(self, job: Job) -> int:
        """A task that reads leaves an artifact of shards in place of a receipt."""
        read = sum(job.store.find(pack.spec) is not None for _, pack in self.packs)
        return read + super().finished_tasks(job)

    def run(self, job: Job) -> Json:
        missing = {pack.spec.key: pack for _, pack in self.packs if not job.store.find(pack.spec)}
        unpacked = _unpack(job, [pack.sources[0] for pack in missing.values() if pack.piece])
        # The largest go first, so that no worker is left alone with one at the end.
        queue = sorted(missing.values(), key=lambda pack: -pack.size)
        parsing = queue and self.reader.settings.parser
        parses = self.earlier.parses(job, self.reader.identity([])) if parsing else None
        job.progress.begin("read", len(queue))
        calls = []
        for pack in queue:
            copy, stored = unpacked.get(pack.sources[0].sha256), pack.stored(self.earlier)
            calls.append(
                Call(partial(pack.write, job.store, copy, stored, parses), about=str(pack))
            )
        for _ in job.executor.completed(job.submit_all("read", calls)):
            job.progress.advance()
        _require_unchanged(job, [pack for pack in queue if pack.piece])

        shards = []
        tally = Tally()
        by_split_file: dict[str, FileTally] = {}
        for index, (role, pack) in enumerate(self.packs):
            artifact = Artifact.load(job.store.root, job.store.slot(pack.spec)[0])
            job.needs.append(artifact)
            shards += [{**shard, "need": index, "role": role} for shard in artifact.info["shards"]]
            for file in artifact.info["files"]:
                tally.update(file["account"])
                if pack.piece:
                    whole = by_split_file.setdefault(pack.sources[0].url, FileTally())
                    whole.update(file["account"])
                    whole.first_fault = whole.first_fault or file["fault"]
        for url, whole in by_split_file.items():
            whole.require_sound(url)
        if not any(shard["role"] == "train" for shard in shards):
            raise empty_corpus([s for s in self.sources if s.role == "train"], tally)
        if self.reader.assumes_english:
            require_english(job, [(job.needs[shard["need"]].folder, shard) for shard in shards])
        return {
            "tokenizer": asdict(self.reader.tokenizer),
            "stop_words": self.stop_words,
            "shards": shards,
            "account": dict(tally),
        }


def empty_corpus(sources: Sequence[Source], tally: Tally | None = None) -> SemdistError:
    entries = ", ".join(dict.fromkeys(source.entry for source in sources))
    cause = f"there are no words in {entries}" if sources else "all its files are held out"
    dropped = ", ".join(f"{key}: {n:,}" for key, n in (tally or {}).items() if ".dropped." in key)
    return SemdistError(f"The corpus is empty: {cause}{f' ({dropped})' if dropped else ''}.")


def _require_unchanged(job: Job, pieces: list[Pack]) -> None:
    """Hash again each file that has no `stamp`, of which its pieces checked only the size."""
    unstamped = {pack.sources[0].url: pack.sources[0] for pack in pieces}
    unstamped = {url: source for url, source in unstamped.items() if not source.stamp}
    calls = [Call(source.is_unchanged, about=url) for url, source in unstamped.items()]
    checks = job.submit_all("check", calls)
    changed = [url for url, same in zip(unstamped, job.gather(checks), strict=True) if not same]
    for pack in pieces:
        if pack.sources[0].url in changed:
            job.store.mark(job.store.slot(pack.spec)[0], damaged=True)
    if changed:
        raise SemdistError(f"{changed[0]} changed while it was read. Build again.")


def _unpack(job: Job, sources: list[Source]) -> dict[str, Unpacked]:
    """Copy to scratch the dumps whose compression or encoding lets no reader start midway."""
    by_hash = {dump.sha256: dump for dump in sources if dump.kind.format == "wikipedia"}
    packed = [d for d in by_hash.values() if with_retries(d.url, partial(must_unpack, d.url))]
    if not packed:
        return {}
    # Receipts are known by step and index, and a resumed job has a shorter list of dumps.
    step = f"unpack-{fingerprint([dump.sha256 for dump in packed])[:6]}"
    counts = job.map(step, unpack, packed)
    return {
        dump.sha256: Unpacked(job.scratch, dump.sha256, count)
        for dump, count in zip(packed, counts, strict=True)
    }
