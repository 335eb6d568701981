"""Which vector of an adjective-noun phrase best explains the brain activity that it evokes."""

import os
from dataclasses import dataclass
from itertools import combinations
from typing import IO, ClassVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import Benchmark, DataFile, Result
from semdist.evaluation.custom.activation_tables import read_activations
from semdist.evaluation.custom.files import ActivationsFile, Columns
from semdist.evaluation.metrics import bootstrap_score, pair_draws
from semdist.evaluation.regression import MIN_ROWS, centred_products, leave_one_out
from semdist.evaluation.words import pair_rows
from semdist.files.access import read_bytes
from semdist.files.frames import as_tsv
from semdist.files.locations import resolve
from semdist.spaces.space import Space
from semdist.vectors.ridge import gram, root
from semdist.vectors.rows import unit

_MODELS = {
    "adjective": lambda u, v: u,
    "noun": lambda u, v: v,
    "additive": lambda u, v: u + v,
    "multiplicative": lambda u, v: u * v,
}
_METRIC = "explained_variance"
_Table = pd.DataFrame | str | os.PathLike[str] | IO[str] | IO[bytes]


@dataclass(frozen=True)
class Activations(Benchmark):
    """The regression of Chang, Cherkassky, Mitchell and Just (2009), on a user's own table.

    An item is an adjective `first` and a noun `second`, whose image is predicted from all other
    phrases'. A prediction is its squared error, and the headline is `additive`'s.
    """

    metric: ClassVar[str] = _METRIC

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        return read_activations(*files[0])

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        return _errors(items, space)["additive"]

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        spreads = np.full(len(items), np.nan)
        if (covered := ~np.isnan(predictions)).any():
            spreads[covered] = _image_products(items, covered).diagonal()
        return pair_draws(_explained, items, predictions, spreads)

    def evaluate(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> Result:
        errors = _errors(items, space)
        draws = {name: self.draws(items, error) for name, error in errors.items()}
        draws |= {f"{b} over {a}": draws[b] - draws[a] for a, b in combinations(_MODELS, 2)}
        headline, draws = errors["additive"], {"all": draws["additive"], **draws}
        scores = [bootstrap_score(name, _METRIC, d, headline) for name, d in draws.items()]
        return Result({"prediction": headline, **errors}, scores)


def _image_products(items: pd.DataFrame, covered: np.ndarray) -> np.ndarray:
    return centred_products(np.stack(items["distances"].tolist())[np.ix_(covered, covered)])


def _explained(errors: np.ndarray, spreads: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 1 - weights @ errors / np.where((total := weights @ spreads) > 0, total, np.nan)


def _errors(items: pd.DataFrame, space: Space) -> dict[str, np.ndarray]:
    """By model, each phrase's squared error when it is held out. All cover the same phrases."""
    rows = pair_rows(space, items["first"], items["second"])
    errors = {name: np.full(len(items), np.nan) for name in _MODELS}
    if (covered := rows[0] >= 0).sum() < MIN_ROWS:
        return errors
    # A vector's length mostly tells its word's frequency.
    words = [unit(space.matrix.take(side)) for side in rows[:, covered]]
    # These are the images after a rotation, which changes no error.
    images = root(_image_products(items, covered))
    for name, compose in _MODELS.items():
        products = gram(vectors := compose(*words), vectors)
        products /= products.diagonal().mean() or 1
        errors[name][covered] = ((leave_one_out(products, images) - images) ** 2).sum(axis=1)
    return errors


ACTIVATIONS = Activations({})


def _file(table: _Table) -> DataFile:
    if isinstance(table, pd.DataFrame):
        return DataFile("The table", as_tsv(table))
    if isinstance(table, str | os.PathLike):
        try:
            return DataFile(url := resolve(table), read_bytes(url))
        except FileNotFoundError:
            raise SemdistError(f"There is no file {url}.") from None
    if not hasattr(table, "read"):
        raise SemdistError(
            f"The table must be a DataFrame or a file, not a {type(table).__name__}. Make a "
            "DataFrame with the columns adjective and noun, and then one for each voxel."
        )
    data = table.read()
    return DataFile("The table", data.encode() if isinstance(data, str) else data)


def explain_activations(space: Space, table: _Table, **columns: Columns) -> pd.DataFrame:
    """How much of the activity for adjective-noun phrases each way of composing them explains.

    `table` is a DataFrame, a CSV file or a workbook with the columns adjective and noun, optionally
    participant, and then one for each voxel, or voxel and its value. `columns` names those that are
    called otherwise, as an entry of `[evaluation] activations` does: `activity="IFG:STG"`.

    The result has a row for adjective, noun, additive and multiplicative, and for each difference
    between two. Columns: explained_variance (cross-validated), low and high (its 95% interval) and
    coverage. `attrs["columns"]` lists the columns that were read, and `attrs["left_out"]` the rest.

    >>> semdist.explain_activations(build.space("svd"), "activations.csv")
    """
    if not isinstance(space, Space):
        raise SemdistError(
            f"explain_activations takes a space first, not a {type(space).__name__}, as in "
            'explain_activations(build.space("svd"), table).'
        )
    named = ActivationsFile.parse({**columns, "path": "table"}, "explain_activations").named
    items = ACTIVATIONS.read([_file(table)._replace(named=named)])
    _, *scores = ACTIVATIONS.evaluate(items, space, None).scores
    if not scores[0].coverage:
        words = dict.fromkeys([*items["first"], *items["second"]])
        unknown = ", ".join([word for word in words if word not in space][:10])
        raise SemdistError(
            f"Space {space.name} has vectors for fewer than {MIN_ROWS} of the phrases. Its "
            f"unknown words: {unknown or 'none'}."
        )
    frame = pd.DataFrame(scores).drop(columns="metric").set_index("subset")
    frame.attrs = items.attrs
    return frame.rename(columns={"score": _METRIC}).rename_axis("model")
