"""A build's documents, and those of them that a query selects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.documents import Catalog, TrainingDocuments, to_frame
from semdist.corpus.fields import free_name
from semdist.corpus.training import Shard, all_shards, left_out
from semdist.corpus.where import Selection, Where
from semdist.store.artifact import Artifact


def list_documents(catalog: Catalog, corpus: Artifact, split: Artifact) -> pd.DataFrame:
    """Every document that `[corpus] where` selects, and why any of them is no training text."""
    tables, roles = [], []
    for shard in all_shards(corpus):
        table, role = catalog.read(shard), left_out(split, shard)
        tables.append(table.filter(role != "where"))
        roles.append(pa.array(role[role != "where"], pa.string()))
    table, reasons = pa.concat_tables(tables), pa.chunked_array(roles)
    if reasons.null_count < len(reasons):
        names = table.schema.names
        table = table.rename_columns(
            [free_name(name, names) if name == "held_out" else name for name in names]
        ).append_column("held_out", reasons)
    return to_frame(table)


def selected_shards(
    documents: TrainingDocuments, where: Where | None
) -> Iterator[tuple[Shard, np.ndarray]]:
    """Each shard that has selected documents, with its mask. Raises at the end if none has."""
    selection, found = Selection.of(where, documents.catalog), False
    for shard in documents.shards:
        if (mask := selection.mask(shard)).any():
            found = True
            yield shard, mask
    if not found:
        raise selection.empty(documents.shards, "no training document")
