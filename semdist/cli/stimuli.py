"""`semdist surprisal`: a file of stimuli, written back with a language model's measures."""

import re
import sys
from contextlib import nullcontext
from pathlib import PurePath
from typing import Any

import pandas as pd

from semdist.errors import SemdistError, listed, suggest
from semdist.files.access import decode, read_bytes
from semdist.files.frames import as_spreadsheet, with_distinct_names
from semdist.files.locations import resolve
from semdist.files.rows import WORKBOOK_STARTS
from semdist.files.tables import column_key, read_rows, read_table
from semdist.query.build import Build
from semdist.query.language import LanguageModel
from semdist.query.stimuli import ALIASES
from semdist.vectors.export import created

_FORMATS = ".csv", ".tsv", ".txt", ".parquet"

Named = dict[str, list[str | int]]
"""By role, the names or numbers of the columns that the user gave."""


def choose_model(build: Build, name: str | None) -> LanguageModel:
    if not (names := build.names("language_models")):
        raise SemdistError(
            f"Build {build.id} has no language model. Add [language_models.trigram] with "
            'model = "ngram" to its recipe.'
        )
    if name is None and len(names) > 1:
        raise SemdistError(f"Say which language model, with --model. {suggest('', names)}")
    return build.language_model(name or names[0])


def write_surprisals(
    model: LanguageModel,
    file: str,
    sheet: str | None,
    named: Named,
    entropy: bool,
    output: str | None,
    overwrite: bool,
) -> None:
    suffix = PurePath(output or file).suffix.lower()
    if output and suffix not in _FORMATS:
        raise SemdistError(f"End the name {output} in one of {', '.join(_FORMATS)}.")
    frame, columns = _read(resolve(file), named, sheet)
    with created(resolve(output), overwrite) if output else nullcontext(sys.stdout.buffer) as out:
        table = model.surprisal(frame, entropy=entropy, **columns)
        if output and suffix == ".parquet":
            with_distinct_names(table).to_parquet(out, index=False)
        else:
            out.write(as_spreadsheet(table, "," if suffix == ".csv" else "\t"))
    _tell(table, table.iloc[:, frame.shape[1] :])


def _read(url: str, named: Named, sheet: str | None) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The file's cells as they were written, and the numbers of the columns that were named."""

    def count_names(cells: list[str]) -> int:
        return sum(bool(re.fullmatch("|".join(ALIASES.values()), column_key(c))) for c in cells)

    try:
        data = read_bytes(url)
    except FileNotFoundError:
        raise SemdistError(f"There is no file {url}.") from None
    spaced = False
    if not data.startswith(WORKBOOK_STARTS):
        lines = list(filter(None, map(str.strip, re.split(r"[\r\n]", decode(url, data)))))
        if not lines:
            raise SemdistError(f"{url} is empty.")
        tabbed, fields = any("\t" in line for line in lines), [line.split() for line in lines]
        spaced = not tabbed and count_names(fields[0]) > 1 and len(set(map(len, fields))) == 1
        is_table = named or spaced or tabbed or url.lower().endswith((".csv", ".tsv"))
        # Without a header, the commas of a list of sentences separate nothing.
        if not is_table and read_rows(url, data, count_names, sheet, prose=True).header != 0:
            return pd.DataFrame({"text": lines}), {}
    table = read_table(
        url,
        data,
        {**named, "sheet": sheet},
        ALIASES,
        lambda roles, _: not roles.isdisjoint({"text", "word"}),
        prose=not spaced,
    )
    if not table.rows:
        raise SemdistError(f"{url} has no rows.")
    numbers = {role: [index + 1 for index in table.roles[role]] for role in named}
    frame = pd.DataFrame([row.cells for row in table.rows], columns=table.names)
    return frame, {role: found if role == "by" else found[0] for role, found in numbers.items()}


def _tell(table: pd.DataFrame, added: pd.DataFrame) -> None:
    """Say what was read, and which words have no value of their own."""
    columns = table.attrs["columns"]
    taken = [f"{role} = {listed(names)}" for role, names in columns.items() if names]
    taken += ["in the order of the rows"] * (columns.get("order") == [])
    estimated, unknown = (added.filter(regex=f"^{n}").iloc[:, 0] for n in ("estimated", "unknown"))
    print(
        f"Read {len(table):,} words, with {'; '.join(taken)}. {estimated.sum():,} are estimated "
        f"from their frequency. {(unknown & ~estimated).sum():,} never occur in the corpus, and "
        "have no surprisal.",
        file=sys.stderr,
    )
