"""`embeddings`: a neural language model's word vectors, as a space."""

from typing import ClassVar

from semdist.language.model import SECTION
from semdist.language.sentences import Words
from semdist.neural.epochs import WEIGHTS
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.spaces.model import SpaceModel
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.words import write_word_table


class Embeddings(SpaceModel):
    """Its words are the model's, without <UNK> and the end of a sentence."""

    kind: ClassVar[str] = "embeddings"
    rotated = ("vectors/*.npy",)

    language_model: str
    """The name of a `feedforward`, `srn`, `gru` or `lstm` table."""

    def inputs(self) -> dict[str, str]:
        return {"language_model": f"{SECTION}.{self.language_model}", "vocabulary": "vocabulary"}

    def estimate(self, inputs: Sizes) -> Cost:
        return Cost(inputs["language_model"], stored=inputs["language_model"].bytes)

    def fit(self, job: Job) -> Json:
        return {"vectors": job.call("vectors", _write, job.inputs["language_model"])}


def _write(task: Task, model: Artifact) -> Json:
    words = Words(model.folder)
    write_word_table(task.out, words.table[: words.unknown])
    rows = model.folder.read_array(f"{WEIGHTS}/embeddings.npy")[: words.unknown]
    return matrix.layout([matrix.write_part(task.out, "00000", rows)], rows.shape[1])
