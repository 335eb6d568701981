"""`semantic`: an n-gram model that also heeds a vector for the sentence so far."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from semdist.errors import SemdistError
from semdist.language.model import SECTION, LanguageModelTable, adopt_words
from semdist.language.ngram import NgramPredictor
from semdist.language.semantic_term import (
    SemanticPredictor,
    Term,
    column_scale,
    distributions,
    read_meanings,
)
from semdist.language.sentences import HELD_OUT_TEXT, Words, read_piece, tuning_pieces
from semdist.pipeline.cost import Capacity, Cost, Refusal, Size, Sizes, require_memory
from semdist.pipeline.job import Job, Task
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix
from semdist.store.words import read_word_table, read_words

# The model holds a dense float32 vector for each of its words.
MAX_CELLS = 2**28
TUNING_WORDS = 25_000

_SMOOTHINGS = [0.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0]
_DECAYS = {"additive": [0.5, 1.0, 2.0, 4.0, 8.0], "multiplicative": [0.4, 0.6, 0.8, 0.9, 0.95, 1.0]}
_WEIGHTS = [*(np.arange(100) / 100).tolist(), 0.999]
# Without development text. They are about the best for the simple space on Wikipedia.
_UNTUNED_SMOOTHING = 30.0
_UNTUNED_DECAY = {"additive": 2.0, "multiplicative": 0.9}
_UNTUNED_WEIGHT = {"rescaling": 0.9, "interpolation": 0.05}


class Semantic(LanguageModelTable):
    """An n-gram model that also heeds the meaning of the sentence so far.

    p(w) = (1 - weight) ngram(w) + weight base(w) fit(w) / Σ base fit

    With `rescaling`, the base is the n-gram model, and the history stops before its context. With
    `interpolation`, the base is each word's frequency, and the history has all earlier words.
    """

    kind: ClassVar[str] = "semantic"

    ngram: str
    """The name of an `ngram` table."""
    space: str
    """The name of a `[spaces]` table without negative values."""
    composition: Literal["multiplicative", "additive"] = "multiplicative"
    """How a word w enters the history h: h = w ⊙ h^decay, or h = w + decay · h."""
    join: Literal["rescaling", "interpolation"] = "rescaling"
    """What a word's fit to the history multiplies: its n-gram probability, or its frequency."""
    words: Literal["all", "content"] = "all"
    """Which words enter the history and have a fit. The others have the fit 1.

    With `composition = "additive"`, the default is "content".
    """
    smoothing: NonNegativeFloat | None = None
    """Draw each p(c|w) toward p(c), as if by this many more uses of the word. Tuned if unset."""
    decay: PositiveFloat | None = None
    """The factor, or in a product the exponent, of the history at each step. Tuned if unset."""
    weight: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of the semantic term. Tuned on the development text if unset."""

    @model_validator(mode="before")
    @classmethod
    def _words_of_a_sum(cls, table: Any) -> Any:
        """Function words drown the rest in a sum, but leave a product nearly as it was."""
        is_sum = isinstance(table, dict) and table.get("composition") == "additive"
        return {"words": "content", **table} if is_sum else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.composition == "multiplicative" and (self.decay or 1) > 1:
            raise ValueError(f"decay = {self.decay} would make a product overflow. Use 1 or less.")
        return self

    def inputs(self) -> dict[str, str]:
        return {
            "ngram": f"{SECTION}.{self.ngram}",
            "space": f"spaces.{self.space}",
            "vocabulary": "vocabulary",
            "text": HELD_OUT_TEXT,
        }

    @classmethod
    def predictor(cls, artifact: Artifact) -> SemanticPredictor:
        return SemanticPredictor(artifact)

    def estimate(self, inputs: Sizes) -> Cost:
        held_out = inputs["vocabulary"].held_out | inputs["text"].held_out
        tuned = "dev" in held_out and None in (self.smoothing, self.decay, self.weight)
        columns = inputs["space"].columns
        return Cost(
            inputs["ngram"],
            tuned * 0.035 * columns,
            # Tuning reads the table, and so does predicting the held-out text.
            held=bool(held_out) * 4 * self._rows(inputs) * columns,
            certain=False,
            remedy=self._remedy,
        )

    def check(self, name: str, inputs: Sizes) -> None:
        self._require_fewer(name, self._rows(inputs), inputs["space"].columns)

    def _rows(self, inputs: Sizes) -> float:
        """About how many words both the n-gram model and the space have."""
        limits = inputs["ngram"].settings
        words = inputs["vocabulary"].word_matrix(limits["min_count"], limits["max_words"])
        return min(words.rows, inputs["space"].rows)

    @property
    def _remedy(self) -> str:
        return (
            f"give spaces.{self.space} fewer dimensions, as with contexts = 2000, or lower the "
            "n-gram's max_words"
        )

    def _require_fewer(self, name: str, rows: float, columns: float) -> None:
        if rows * columns > MAX_CELLS:
            raise Refusal(
                f"[{name}]: {rows:,.0f} words of {columns:,.0f} dimensions are past the limit of "
                f"{MAX_CELLS:,} values. To fit, {self._remedy}."
            )

    def run(self, job: Job) -> Json:
        ngram, space = job.inputs["ngram"], job.inputs["space"]
        job.needs += [ngram, space]
        info = adopt_words(job, ngram)
        words = job.call("vectors", partial(self._choose_rows, job.name), dict(job.inputs))
        if any(map(job.inputs["text"].info.get, ("dev", "test"))):
            table = Cost(Size(), held=4 * words * Matrix.of(space).columns, remedy=self._remedy)
            require_memory(job.name, table, Capacity.of(job.executor))
        unset = [key for key in ("smoothing", "decay", "weight") if getattr(self, key) is None]
        parameters: Json = {
            "composition": self.composition,
            "join": self.join,
            "smoothing": _UNTUNED_SMOOTHING,
            "decay": _UNTUNED_DECAY[self.composition],
            "weight": _UNTUNED_WEIGHT[self.join],
        } | self.model_dump(include={"smoothing", "decay", "weight"}, exclude_none=True)
        pieces = tuning_pieces(job.inputs["text"], TUNING_WORDS) if unset else []
        if pieces:
            parameters |= self._tune(job, pieces, parameters["smoothing"])
        return {**info, "parameters": parameters, "tuned": unset if pieces else [], "rows": words}

    def _choose_rows(self, name: str, task: Task, inputs: dict[str, Artifact]) -> int:
        """Write which of the space's rows the model's words have, and p(c). Returns how many."""
        space, words = inputs["space"], Words(inputs["ngram"].folder)
        ids = words.ids(read_words(space.folder))
        wanted = ids != words.unknown
        if self.words == "content":
            known = read_word_table(inputs["vocabulary"].folder, "word", "content")
            wanted &= np.isin(ids, words.ids(known["word"].filter(known["content"])))
        rows = np.flatnonzero(wanted)[np.argsort(ids[wanted])]
        matrix, scale = Matrix.of(space), column_scale(space)
        self._require_fewer(name, len(rows), matrix.columns)
        counts = words.counts[ids[rows]]
        filled, prior = np.zeros(len(rows), bool), np.zeros(matrix.columns)
        for span, block in distributions(matrix, rows, scale):
            if (block < 0).any():
                raise SemdistError(
                    f"[{name}] reads vectors as probabilities, and spaces.{self.space} has "
                    'negative values. Use an explicit space with weighting = "ratio", or lda.'
                )
            filled[span] = block.any(axis=1)
            prior += counts[span] @ block
        if not filled.any():
            raise SemdistError(
                f"[{name}]: spaces.{self.space} has a vector for none of its words. Lower "
                "[vocabulary] min_count, or add text."
            )
        table = pa.table({"word": ids[rows[filled]], "row": rows[filled]})
        task.out.write_table("rows.parquet", table)
        task.out.write_array("dimensions.npy", np.array([scale, prior / prior.sum()], np.float32))
        return len(table)

    def _tune(self, job: Job, pieces: list[int], first: float) -> Json:
        """Hill-climb over the smoothings, and try every decay and weight with each."""
        smoothings = _SMOOTHINGS if self.smoothing is None else [self.smoothing]
        decays = _DECAYS[self.composition] if self.decay is None else [self.decay]
        weights = _WEIGHTS if self.weight is None else [self.weight]
        trial = partial(self._try, Folder(job.out.url), dict(job.inputs), decays, weights)
        tried: dict[int, np.ndarray] = {}
        best = smoothings.index(first)
        while untried := [
            n for n in (best - 1, best, best + 1) if n in range(len(smoothings)) and n not in tried
        ]:
            items = [(smoothings[index], piece) for index in untried for piece in pieces]
            sums = np.array(job.map(f"tune {len(tried)}", trial, items))
            tried.update(
                zip(untried, (s.sum(axis=0) for s in np.split(sums, len(untried))), strict=True)
            )
            best = max(tried, key=lambda index: tried[index].max())
        decay, weight = np.unravel_index(tried[best].argmax(), tried[best].shape)
        return {"smoothing": smoothings[best], "decay": decays[decay], "weight": weights[weight]}

    def _try(
        self,
        folder: Folder,
        inputs: dict[str, Artifact],
        decays: list[float],
        weights: list[float],
        task: Task,
        item: tuple[float, int],
    ) -> list[list[float]]:
        """The log likelihood of a piece of the development text, by decay and weight."""
        ngram = NgramPredictor(inputs["ngram"])
        meanings = read_meanings(folder, inputs["space"], item[0])
        term = Term(ngram, meanings, self.composition == "multiplicative", self.join == "rescaling")
        text = ngram.words.text(read_piece(inputs["text"], "dev", item[1]))
        plain = ngram.score(text)
        return [
            [float(np.log((1 - weight) * plain + weight * semantic).sum()) for weight in weights]
            for semantic in term.score(text, decays)
        ]
