"""What changed between two builds, and how two models of one build differ."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import pandas as pd
import pyarrow.compute as pc

from semdist.errors import NotFoundError, SemdistError, suggest
from semdist.evaluation.paired import Difference, Key, difference
from semdist.query import markdown
from semdist.query.change import COLUMNS, Words, ranked_changes
from semdist.query.contents import BuildContents
from semdist.store.words import read_word_table

_SHOWN = 10


class Comparison:
    """From the build `before` to the build `after`. Each part is computed when it is first read."""

    def __init__(
        self, after: BuildContents, before: BuildContents, words: Words, twin: BuildContents | None
    ) -> None:
        self.after = after
        self.before = before
        # An iterator would be spent on the first space.
        self._words = list(words) if isinstance(words, Iterator) else words
        self._twin = twin
        self._ranked: dict[str, pd.DataFrame] = {}

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each headline score that both have, on the `items` that both cover.

        Columns: model, composition, benchmark, metric, before, after, difference, low and high
        (its 95% interval, by a paired bootstrap), error (its standard error) and items.
        """
        rows = [
            (*key, new.metric, *difference(new, self.before.headlines[key]))
            for key, new in self.after.headlines.items()
            if key in self.before.headlines
        ]
        return pd.DataFrame(rows, columns=[*Key._fields, "metric", *Difference._fields])

    @cached_property
    def gained(self) -> pd.DataFrame:
        """Words that entered the vocabulary, most frequent first. Columns: word, count."""
        return _only_in(self.after, self.before)

    @cached_property
    def lost(self) -> pd.DataFrame:
        """Words that left the vocabulary, with the count that they had."""
        return _only_in(self.before, self.after)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The words by how far their meaning moved past noise, in each space that both builds have.

        Columns: space, word, distance (cosine, after alignment), floor (how far noise moves words
        of like frequency), excess (distance less floor), moved (whether that is over 0.05),
        count_before, count_after and problem. A word that is "too rare" in either build, or an
        "unknown word" in both, has no distance and comes last.
        """
        return self._changes(self._spaces())

    def _spaces(self) -> list[str]:
        return [name for name in self.after.names("spaces") if name in self.before.names("spaces")]

    def _changes(self, spaces: list[str]) -> pd.DataFrame:
        for name in set(spaces) - self._ranked.keys():
            twin = self._twin.space(name) if self._twin else None
            sides = self.after.space(name), self.before.space(name)
            self._ranked[name] = ranked_changes(*sides, self._words, twin).assign(space=name)
        tables, columns = [self._ranked[name] for name in spaces], ["space", *COLUMNS]
        table = (
            pd.concat(tables) if tables else pd.DataFrame(columns=columns).astype({"moved": bool})
        )
        return table[columns].sort_values(
            "excess", ascending=False, kind="stable", ignore_index=True
        )

    def to_markdown(self) -> str:
        """A summary for people. Words from the corpus stay plain text in it."""
        new, old = self.after.record["corpus"], self.before.record["corpus"]
        parts = [
            f"## From build {self.before.id} to {self.after.id}",
            markdown.table(
                ["", "before", "after"],
                [(key, f"{old[key]:,}", f"{new[key]:,}") for key in ("words", "vocabulary")],
            ),
        ]
        if len(self.scores):
            rows = [
                (
                    Key(
                        row["model"],
                        row["composition"] if pd.notna(row["composition"]) else None,
                        row["benchmark"],
                    ),
                    f"{row['before']:.3f}",
                    f"{row['after']:.3f}",
                    f"{row['difference']:+.3f}",
                    f"{row['low']:+.3f} to {row['high']:+.3f}",
                    f"{row['items']:,}",
                )
                for row in self.scores.to_dict("records")
            ]
            header = ["score", "before", "after", "change", "95% interval", "shared items"]
            parts += ["### Scores", markdown.table(header, rows)]
        parts.append("### Words")
        for title, table in ("Gained", self.gained), ("Lost", self.lost):
            shown = ", ".join(map(markdown.escape, table["word"][:_SHOWN]))
            more = ", …" if len(table) > _SHOWN else ""
            parts.append(f"{title} {len(table):,}{': ' if shown else '.'}{shown}{more}")
        parts.append("### Meanings that moved beyond noise")
        rebuilt = [
            name
            for name in self._spaces()
            if self.after.digest(f"spaces.{name}") != self.before.digest(f"spaces.{name}")
        ]
        moved = (
            self._changes(rebuilt)
            .query("moved")
            .groupby("space", sort=False)
            .head(_SHOWN // 2)
            .to_dict("records")
        )
        header = ["word", "space", "distance", "noise floor", "nearest before", "nearest after"]
        changes = [
            (
                row["word"],
                row["space"],
                f"{row['distance']:.2f}",
                f"{row['floor']:.2f}",
                *(
                    ", ".join(side.space(row["space"]).neighbors(row["word"], 3)["word"])
                    for side in (self.before, self.after)
                ),
            )
            for row in moved
        ]
        parts.append(markdown.table(header, changes) if changes else "None.")
        return "\n\n".join(parts)


def model_differences(build: BuildContents, model: str, other: str) -> pd.DataFrame:
    """See `Build.compare_models`."""
    sides = []
    for name in model, other:
        sides.append([h for key, h in build.headlines.items() if key.model == name])
        if not sides[-1]:
            hint = suggest(str(name), {key.model for key in build.headlines})
            raise NotFoundError(f"Build {build.id} has no scores for the model {name!r}. {hint}")
    both_spaces = {model, other} <= set(build.names("spaces"))
    rows = []
    for ours, theirs in product(*sides):
        functions = ours.key.composition, theirs.key.composition
        alike = functions[0] == functions[1] or not both_spaces
        if alike and (ours.key.benchmark, ours.metric) == (theirs.key.benchmark, theirs.metric):
            before, after, *rest = difference(ours, theirs)
            rows.append((ours.key.benchmark, ours.metric, *functions, after, before, *rest))
    if not rows:
        raise SemdistError(f"{model} and {other} were scored on no benchmark in common.")
    columns = ["benchmark", "metric", "composition", "other_composition", "score", "other_score"]
    return pd.DataFrame(rows, columns=[*columns, *Difference._fields[2:]])


def _only_in(build: BuildContents, other: BuildContents) -> pd.DataFrame:
    ours, theirs = (
        read_word_table(side.artifact("vocabulary").folder, "word", "count")
        for side in (build, other)
    )
    return ours.filter(pc.invert(pc.is_in(ours["word"], theirs["word"]))).to_pandas()
