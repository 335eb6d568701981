"""A trained network's answers to a spreadsheet's columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semdist.composition.batch import TextColumns
from semdist.composition.networks.composer import NetworkComposer


class Predictions(TextColumns):
    """A network's answers. A row with unknown words gets one too, as it would in training."""

    def __init__(self, network: NetworkComposer, queries: Sequence[object]) -> None:
        super().__init__(network, queries, None, skip_unknown=True)
        self._outputs = network.outputs
        self._chances = np.full((len(self.index), len(network.outputs.values)), np.nan)
        sides = (self._texts.given[side :: len(queries)] for side in range(len(queries)))
        self._chances[self._rows] = network.probabilities(*sides)

    def answers(self) -> pd.DataFrame:
        answers = self._outputs.answers(self._chances)
        column = np.array(answers, float) if self._outputs.rated else pd.array(answers)
        return self._frame({"prediction": column})

    def probabilities(self) -> pd.DataFrame:
        table = pd.DataFrame(self._chances, self.index, self._outputs.values)
        return pd.concat([table, self._frame({})], axis=1)
