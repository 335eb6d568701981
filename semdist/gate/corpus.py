"""Whether a build has lost text: fewer words, or a larger share of dropped records."""

from collections.abc import Iterator, Sequence

from semdist.gate.settings import GateTable
from semdist.gate.verdict import baselines
from semdist.pipeline.tally import Tally
from semdist.query.build import Build


def corpus_losses(build: Build, trusted: Sequence[Build], gate: GateTable) -> Iterator[str]:
    """The reasons to hold `build`, by entry of `paths` or else for the whole training text."""
    corpora = [side.record["corpus"] for side in (*trusted, build)]
    # An entry that is gone may have been renamed, so those that the two do not share are pooled.
    shared = [entry for entry in corpora[-1]["entries"] if entry in corpora[-2]["entries"]]
    series = {
        f"The corpus entry {entry}": [
            Tally(corpus["entries"][entry]) for corpus in corpora if entry in corpus["entries"]
        ]
        for entry in shared
    }
    if gone := [entry for entry in corpora[-2]["entries"] if entry not in shared]:
        series[f"The corpus entry {', '.join(gone)}, with whatever replaces it,"] = [
            Tally.sum(tally for entry, tally in corpus["entries"].items() if entry not in shared)
            for corpus in corpora[-2:]
        ]
    losses = [loss for name, tallies in series.items() for loss in _losses(name, tallies, gate)]
    # The held-out split and `max_words` can take text away though no entry shrinks.
    totals = [Tally(words=corpus["words"]) for corpus in corpora]
    yield from losses or _losses("The training text", totals, gate)


def _losses(name: str, tallies: Sequence[Tally], gate: GateTable) -> Iterator[str]:
    """tallies: of one part of the corpus, in each trusted build and lastly in the new one."""
    *earlier, latest = tallies
    for baseline, before in baselines([tally["words"] for tally in earlier]):
        if (words := latest["words"]) < before * (1 - gate.shrink):
            yield (
                f"{name} shrank by {1 - words / before:.0%}: {words:,} words, against "
                f"{before:,.0f} in {baseline}."
            )
            break
    # An archive's skipped files are no loss: they are copies, paperwork or excluded.
    for unit in (unit for unit in latest.by_unit() if unit != "files"):
        # Nor are talk and user pages, which only some kinds of Wikipedia dump hold.
        shares = [
            1 - outcome.kept / read
            for outcome in (tally.outcome(unit) for tally in tallies)
            if (read := outcome.read - outcome.dropped.get("namespace", 0))
        ]
        for baseline, before in baselines(shares[:-1]) if shares[1:] else ():
            if shares[-1] > before + gate.dropped:
                yield (
                    f"{name} dropped {shares[-1]:.0%} of its {unit}, "
                    f"against {before:.0%} in {baseline}."
                )
                break
