"""What became of each file's pages, trees and rows: read = kept + dropped, by reason."""

from collections import defaultdict
from collections.abc import Mapping

from semdist.errors import UnreadableError
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Artifact, Json

MAX_MALFORMED_SHARE = 0.1
# However small a file is, this many malformed pages, trees or rows cost only themselves,
# unless they are all that it has.
FREE_MALFORMED = 10
# The key for the sentences of a dump that are kept without a formula or an unknown template.
HOLES = "sentences.with_hole"


class FileTally(Tally):
    """The tally of a corpus file, which also knows where its first malformed record is."""

    first_fault = ""

    def malformed(self, unit: str, where: str) -> None:
        self.drop(unit, "malformed")
        self.first_fault = self.first_fault or where

    def require_sound(self, name: str) -> None:
        """Refuse the file whose whole tally this is, if too much of it is malformed."""
        for unit in (key.partition(".")[0] for key in self if key.endswith(".dropped.malformed")):
            read, _, dropped = self.outcome(unit)
            # The alternatives of an n-best list are never looked at.
            broken, tried = dropped.get("malformed", 0), read - dropped.get("alternative", 0)
            if broken > max(FREE_MALFORMED, MAX_MALFORMED_SHARE * tried) or 0 < broken == tried:
                reason = (
                    f"{name}: {broken:,} of {tried:,} {unit} are malformed, which is over "
                    f"{MAX_MALFORMED_SHARE:.0%}. The first is {self.first_fault}. Mend the file."
                )
                raise UnreadableError([reason])


def entry_accounts(corpus: Artifact, sources: Json) -> dict[str, Tally]:
    """For each training entry of the recipe, the sum of its files' tallies, and their "words".

    corpus: the "corpus" stage's artifact. sources: the files in the same build's record.
    """
    # By hash and piece, since a file that is both dev and test text is listed twice.
    tallies: dict[str, dict[str, Json]] = defaultdict(dict)
    for path in {need["path"] for need in corpus.manifest["needs"]}:
        shards = Artifact.load(corpus.root, path)
        for (sha256, _), file in zip(shards.settings["files"], shards.info["files"], strict=True):
            tally = {**file["account"], "words": file["words"]}
            tallies[sha256][str(shards.settings["piece"])] = tally
    by_entry: dict[str, Tally] = {}
    for file in sources["files"]:
        if file["role"] == "train":
            for tally in tallies[file["sha256"]].values():
                by_entry.setdefault(file["entry"], Tally()).update(tally)
    return by_entry


def uncut_documents(account: Mapping[str, int]) -> int | None:
    """How many documents were read, before long ones were split. Annotated text does not say."""
    units = "pages", "rows", "paragraphs", "lines", "texts", "transcripts"
    return None if "leaves.read" in account else sum(account.get(f"{u}.kept", 0) for u in units)
