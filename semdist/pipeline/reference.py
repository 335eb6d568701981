"""The `[nightly]` table, and the roles in which a stage gets artifacts of the reference build."""

from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from semdist.settings import Settings

REFERENCE = "reference"
"""The role of the same table's artifact in the reference build."""
EARLIER_TEXT = {"corpus": "reference.corpus", "split": "reference.split"}
"""Only an update has these roles. They hold the reference build's text, by tonight's role."""


class NightlyTable(Settings):
    """How a build follows its reference, which for `nightly` is the current build."""

    align: bool = True
    """Whether spaces keep the reference's axes, topic numbers and order of columns."""
    update: bool = False
    """Whether `skipgram`, `cbow`, `glove` and `lda` go on from the reference's training."""
    max_change: NonNegativeFloat = 0.3
    """Train in full once updates have added and deleted more than this share of the text."""
    forget_after: NonNegativeInt = 14
    """Train in full this many nights after text was deleted or edited. Updates forget nothing."""
    stale_after: NonNegativeFloat = 7.0
    """Report a feed that has brought nothing new for more than this many days. 0 never does."""

    @model_validator(mode="after")
    def _updates_align(self) -> Self:
        if self.update and not self.align:
            raise ValueError("an update keeps the current build's axes. Remove align = false.")
        return self
