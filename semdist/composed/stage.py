"""The stage that stores a vector for each sentence, phrase or listed text."""

from dataclasses import replace
from functools import partial
from math import ceil, inf
from typing import ClassVar

from semdist.composed.fitting import FunctionStage
from semdist.composed.listings import PART_TEXTS
from semdist.composed.sampling import find_limit, write_hashes
from semdist.composed.sources import Listed, Sentences, Share
from semdist.composed.writing import write_vectors
from semdist.composition.function import composition_of
from semdist.composition.pretrained import Pretrained
from semdist.corpus.training import SHARD_INPUTS, batched, training_shards
from semdist.errors import SemdistError
from semdist.neural.encoders.stage import encoding_cost
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.tally import Tally
from semdist.registry.plugins import is_plugin
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json

SUM_WORDS = 4_000_000
ENCODED_WORDS = 50_000
_TEXT_WORDS = 20
_NARROW = 400
_WIDEST = 2**16
_FEWER = "set or lower its max_units"


class ComposedVectors(FunctionStage):
    """The stage that composes and stores a `[composed]` table's texts.

    space: the stage of the word vectors, or of the encoder.
    listing: the stage that lists the texts, unless they are the corpus's sentences.
    fitted: the stage that tuned or fitted the function, if there was anything to learn.
    """

    kind: ClassVar[str] = "composed"
    version: ClassVar[int] = 3

    space: str
    fitted: str | None = None
    sentences: bool = False
    listing: str | None = None
    max_units: int | None = None

    def inputs(self) -> dict[str, str]:
        source = (
            {"listing": self.listing} if self.listing else SHARD_INPUTS if self.sentences else {}
        )
        fitted = {"fitted": self.fitted} if self.fitted else {}
        return {"space": self.space, **fitted, **source}

    def obstacle(self, previous: Artifact) -> str | None:
        before, seed = previous.info["function"], getattr(self.function, "seed", None)
        if before["model"] != self.model:
            return f"its model is {self.model}, and was {before['model']}"
        return None if before["parameters"].get("seed", seed) == seed else "it has another seed"

    def estimate(self, inputs: Sizes) -> Cost:
        space, function = inputs["space"], self.function
        width = function.width(int(space.columns))
        if not (source := inputs.get("listing") or inputs.get("split")):
            return Cost(space.matrix(1, width))
        units = min(source.sentences, self.max_units or source.sentences)
        length, cells = source.words / source.sentences, float(width)
        if space.sparse and function.keeps_zeros:
            # The words of running text are the frequent ones, whose rows are the fullest.
            filled = 8 * space.cells / space.rows * (length if function.is_sum else 2 / length)
            cells = min(filled, width / 2)
        size = space.matrix(units, width, units * cells)
        composing = units * length * function.word_seconds(space, cells)
        # Each task picks its words' rows from all over the space, which is slow in a sparse one.
        fetching = space.sparse * 1e-9 * space.bytes * source.sentences / PART_TEXTS
        if isinstance(function, Pretrained):
            return replace(encoding_cost(space, units * length, size), remedy=_FEWER)
        return Cost(
            size,
            3e-7 * source.words + fetching + composing + 5e-9 * size.bytes,
            stored=size.bytes + 3 * units * length,
            remedy=_FEWER,
        )

    def check(self, name: str, inputs: Sizes) -> None:
        space, function = inputs["space"], self.function
        width = function.width(int(space.columns))
        filled = space.sparse and not function.keeps_zeros
        if (self.listing or self.sentences) and filled and width > _WIDEST:
            raise SemdistError(
                f"[{name}] {self.model} would store {width:,} numbers for each text, and the "
                f"limit is {_WIDEST:,}. Remove `units`, or use a space of fewer dimensions."
            )

    def run(self, job: Job) -> Json:
        space, fitted = job.inputs["space"], job.inputs.get("fitted")
        function = composition_of(fitted.info["function"]) if fitted else self.function
        words = matrix.Matrix.of(space)
        width, sparse = function.width(words.columns), words.sparse and function.keeps_zeros
        sources: list[Sentences | Listed] = []
        lengths: list[int] = []
        if self.listing:
            listing = job.inputs["listing"]
            parts = enumerate(listing.info["parts"])
            sources += [Listed(listing.folder, part) for part, size in parts if size]
            lengths += [_TEXT_WORDS * size for size in listing.info["parts"] if size]
        elif self.sentences:
            shards = training_shards(job.inputs)
            # A sum is so quick that fetching the words' vectors for each shard anew would show.
            shared = function.is_sum and not self.max_units and width <= _NARROW
            groups = batched(shards, SUM_WORDS) if shared else [[s] for s in shards]
            sources += map(Sentences, groups)
            lengths += [sum(shard.words for shard in group) for group in groups]
        limit = None
        if self.max_units and sources:
            job.map("hash texts", write_hashes, sources)
            limit = job.call("sample", partial(find_limit, self.max_units), len(sources))
        shares = [
            Share(sources[number], number, part, parts)
            for number, parts in enumerate(self._tasks(lengths))
            for part in range(parts)
        ]
        # A sum is a kernel. Other functions, and reading texts again, go through Python.
        job.releases_gil = function.is_sum and not (
            function.token_rules or words.sparse or is_plugin(type(function))
        )
        results = job.map("compose", partial(write_vectors, space, function, fitted, limit), shares)
        account = Tally.sum(tally for _, tally in results)
        written = [part for parts, _ in results for part in parts]
        vectors = matrix.layout(written, width, sparse=sparse)
        # The function is part of the content: without units, it is all that later stages read.
        described = self.described(function) | self.raised_versions()
        return {"vectors": vectors, "account": account, **described}

    def _tasks(self, lengths: list[int]) -> list[int]:
        """How many tasks share each source of so many words. An encoder takes minutes for one."""
        if not isinstance(self.function, Pretrained):
            return [1] * len(lengths)
        wanted = _TEXT_WORDS * (self.max_units or inf)
        return [ceil(n * min(1, wanted / sum(lengths)) / ENCODED_WORDS) for n in lengths]
