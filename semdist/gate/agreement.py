"""Whether a build's spaces have kept the neighbours that earlier builds gave frequent words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from semdist.gate import neighbours
from semdist.gate.scores import space_class
from semdist.gate.settings import GateTable
from semdist.gate.verdict import Verdict, baselines
from semdist.query.build import Build


def check_agreement(
    build: Build, trusted: Sequence[Build], gate: GateTable, reseeded: set[str], verdict: Verdict
) -> None:
    """Add to `verdict`. reseeded: the spaces that are measured, but hold no build."""
    current = trusted[-1]
    for name in build.names("spaces"):
        stage = f"spaces.{name}"
        if name not in current.names("spaces") or build.digest(stage) == current.digest(stage):
            continue
        probes = {
            earlier: table
            for earlier in trusted
            if (table := _probe(earlier, name, earlier is current))
        }
        if current not in probes:
            verdict.notes.append(f"{stage}: too few words are frequent to compare neighbours.")
            continue
        values = neighbours.agreements(build.space(name), list(probes.values()))
        rows = build.space(name).lexicon.rows(probes[current]["word"].to_pylist())
        # A small space may lose one word, although that is over its share.
        if rows.count(-1) > max(1, gate.coverage * len(rows)):
            verdict.reasons.append(
                f"{stage} lacks {rows.count(-1):,} of the current build's {len(rows):,} most "
                "frequent words."
            )
        if np.isnan(values[-1]):
            continue
        verdict.notes.append(
            f"{stage}: neighbours agree {values[-1]:.2f} with the current build's."
        )
        least = (
            space_class(build, name).least_agreement if gate.agreement is None else gate.agreement
        )
        pairs = [
            (v, least * _allowance(build, earlier))
            for earlier, v in zip(probes, values, strict=True)
            if not np.isnan(v)
        ]
        measured, thresholds = (baselines(column) for column in zip(*pairs, strict=True))
        for (baseline, value), (_, threshold) in zip(measured, thresholds, strict=True):
            if value < threshold and name not in reseeded:
                verdict.reasons.append(
                    f"The neighbours of frequent words in {stage} agree only {value:.2f} with "
                    f"{baseline}, where 0 is chance and the gate asks for {threshold:.2f}."
                )
                break


def _allowance(build: Build, earlier: Build) -> float:
    """The factor that lowers the least agreement: a build from less text was noisier."""
    share = earlier.record["corpus"]["words"] / build.record["corpus"]["words"]
    return float(np.clip(share**0.5, 0.5, 1))


def _probe(build: Build, space: str, is_current: bool) -> pa.Table | None:
    """A space's probe, which is made while its build is current and outlasts its vectors."""
    if space not in build.names("spaces"):
        return None
    folder, name = build.history.folder / "probes", _probe_name(build, space)
    if not folder.exists(name):
        if not is_current or (table := neighbours.probe(build.space(space))) is None:
            return None
        folder.write_table(name, table)
    return folder.read_table(name)


def _probe_name(build: Build, space: str) -> str:
    return f"{build.digest(f'spaces.{space}')}.parquet"


def forget_old_probes(trusted: Sequence[Build]) -> None:
    folder = trusted[-1].history.folder / "probes"
    wanted = {_probe_name(build, space) for build in trusted for space in build.names("spaces")}
    for name in set(folder.names()) - wanted:
        folder.remove(name)
