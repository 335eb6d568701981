"""The store: artifacts by key, shared by every recipe, and each recipe's history."""

import os
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from semdist.errors import DamagedError, NotFoundError, SemdistError, suggest
from semdist.files.locations import resolve
from semdist.store import curation
from semdist.store.address import Address
from semdist.store.artifact import FORMAT, Artifact, Json, Spec
from semdist.store.folder import Folder
from semdist.store.history import History
from semdist.store.lease import Lease
from semdist.store.suspects import find_suspects

MARKER = "semdist.json"
EXPERIMENT = "@"
"""Stands between a recipe's name and an experiment's, in the name of the experiment's history."""


@dataclass(frozen=True)
class Store:
    """The folder or bucket that holds artifacts, and the builds of one or more recipes.

    claims: where a running build notes each artifact that it may use, so that pruning spares it.
    """

    root: Folder
    claims: Folder | None = None

    @classmethod
    def at(cls, location: str | os.PathLike[str], *, cached: bool = False) -> "Store":
        """The store at a path or URL, which need not exist yet."""
        root = Folder(resolve(location), cached=cached, run=uuid.uuid4().hex)
        if root.is_local and os.path.isfile(root.url):
            raise SemdistError(f"{location} is a file, but a store is a folder.")
        marker: Json = root.read_json(MARKER) if root.exists(MARKER) else {"format": FORMAT}
        if marker["format"] > FORMAT:
            raise SemdistError(
                f"The store {location} has format {marker['format']}, and this semdist reads up "
                f"to {FORMAT}. Upgrade semdist."
            )
        left_out = tuple(f"{root.url}/{start}" for start in marker.get("left_out", []))
        return cls(replace(root, left_out=left_out))

    def create(self) -> None:
        """Make the store if it is new, for a build."""
        if self.root.left_out:
            raise SemdistError(
                f"The store {self.root.url} is an export, whose artifacts lack their text, so "
                "nothing can be built in it. Give the recipe another `store`."
            )
        if not self.root.exists(MARKER):
            try:
                self.root.require_create_only()
                self.root.write_json(MARKER, {"format": FORMAT})
            except (FileNotFoundError, NotADirectoryError):
                raise SemdistError(
                    f"The store {self.root.url} cannot be made: its bucket or folder is missing."
                ) from None

    def folders(self) -> list[str]:
        """All that the store writes, whatever else lies beside it."""
        names = MARKER, "artifacts", "recipes", "scratch", "cache", "damaged"
        return [(self.root / name).url for name in names]

    @cached_property
    def _damaged(self) -> set[str]:
        return {address.path for address in Address.among((self.root / "damaged").names())}

    def mark(self, path: str, *, damaged: bool, source: str = "") -> None:
        """Set whether builds must pass over an artifact, and make it again beside the old one.

        source: the damaged artifact that this one may be made from, though its own files are whole.
        """
        if damaged == (path in self._damaged):
            return
        if damaged:
            self.root.create(_mark_name(path), f"{source}\n".encode())
        else:
            self.root.remove(_mark_name(path))
        self._damaged.symmetric_difference_update({path})
        self.__dict__.pop("_suspects", None)

    def suspects(self, damaged: Collection[str] = ()) -> dict[str, str]:
        """The artifacts that may be made from a damaged one, each with that one's path.

        They may belong to any recipe or run. damaged: paths that are not marked yet.
        """
        if not (self._damaged or damaged):
            return {}
        marks = {path: self.root.read(_mark_name(path)).decode().strip() for path in self._damaged}
        artifacts = []
        # Shards are many, and are made from no other artifact.
        for address in (address for address in self.addresses() if address.kind != "shards"):
            with suppress(FileNotFoundError, DamagedError):
                artifacts.append(Artifact.load(self.root, address.path))
        return find_suspects(
            artifacts,
            damaged={*damaged, *(path for path, source in marks.items() if not source)},
            known={path: source for path, source in marks.items() if source},
        )

    @cached_property
    def _suspects(self) -> dict[str, str]:
        return self.suspects()

    def is_damaged(self, artifact: Artifact) -> bool:
        """Whether it, or anything that it is made of, is marked. A build also refuses suspects.

        A reader goes by the marks alone, since finding the suspects reads every manifest.
        """
        if not self._damaged:
            return False
        if not self._damaged.isdisjoint({artifact.path, *artifact.needed_paths()}):
            return True
        may_be_suspect = not self.root.cached and bool(artifact.manifest["inputs"])
        return may_be_suspect and artifact.path in self._suspects

    def _slot(self, address: Address) -> tuple[str, Artifact | None]:
        """The path of a key's first attempt that is not damaged, and what is finished there."""
        while True:
            if (path := address.path) not in self._damaged:
                try:
                    artifact = Artifact.load(self.root, path)
                    if not self.is_damaged(artifact):
                        return path, artifact
                except FileNotFoundError:
                    return path, None
                except DamagedError:
                    # Only a running build writes to the store.
                    if self.claims:
                        self.mark(path, damaged=True)
            address = replace(address, attempt=address.attempt + 1)

    def slot(self, spec: Spec) -> tuple[str, Artifact | None]:
        """Where the artifact with this key belongs, and the artifact if it is finished."""
        address = Address(spec.kind, spec.key)
        if self.claims and not self.claims.exists(address.name()):
            self.claims.create(address.name(), b"\n")
        return self._slot(address)

    def addresses(self) -> list[Address]:
        """The address of every artifact, finished or not."""
        artifacts = self.root / "artifacts"
        paths = [
            f"{kind}/{key}" for kind in artifacts.names() for key in (artifacts / kind).names()
        ]
        return list(dict.fromkeys(Address.among(paths + (self.root / "scratch").names())))

    def held_by(self, lease: Lease) -> "Store":
        """This store, for the run that has the lease."""
        return Store(self.root, lease.folder / "uses")

    def claimed(self, history: History) -> list[str]:
        """What a recipe's run may use. A killed run's claims stand until the next one starts."""
        leases = history.folder / "leases"
        names = [name for token in leases.names() for name in (leases / token / "uses").names()]
        return [address.path for address in Address.among(names)]

    def find(self, spec: Spec) -> Artifact | None:
        return self.slot(spec)[1]

    def _whole_copy(self, entry: Json) -> Artifact | None:
        """The undamaged artifact with an entry's `digest`: the one at its `path`, or its remake."""
        artifact = self._slot(Address.parse(entry["path"]).first)[1]
        return artifact if artifact and artifact.digest == entry["digest"] else None

    def repaired(self, entry: Json) -> Json:
        """An entry, with the `path` of its artifact's replacement if that has the same bytes."""
        artifact = self._whole_copy(entry)
        return {**entry, "path": artifact.path} if artifact else entry

    def repaired_needs(self, artifact: Artifact) -> list[Json]:
        """The `needs` in a manifest. Last night's corpus shares a shard that was remade tonight."""
        needs = artifact.manifest["needs"]
        return [self.repaired(need) if need["path"] in self._damaged else need for need in needs]

    def load(self, entry: Json) -> Artifact:
        """The artifact of a stage in a build's record."""
        if artifact := self._whole_copy(entry):
            return artifact
        with suppress(FileNotFoundError, DamagedError):
            artifact = Artifact.load(self.root, entry["path"])
            manifest = artifact.manifest | {"needs": self.repaired_needs(artifact)}
            artifact = replace(artifact, manifest=manifest)
            if artifact.digest == entry["digest"] and not self.is_damaged(artifact):
                return artifact
        raise DamagedError(
            f"{entry['name']} is damaged in the store. Run `semdist verify`, and build again."
        )

    def scratch(self, path: str) -> Folder:
        """Where an unfinished artifact keeps its receipts, shuffles and checkpoints."""
        return self.root / "scratch" / Address.parse(path).name("-")

    def history(self, recipe: str) -> History:
        return History(self.root / "recipes" / recipe, recipe)

    def histories(self) -> dict[str, History]:
        """By recipe, those with a build. Raises if there is none."""
        if not self.root.exists(MARKER):
            raise NotFoundError(f"{self.root.url} is not a store. `semdist build` makes one.")
        histories = map(self.history, (self.root / "recipes").names())
        if not (found := {history.recipe: history for history in histories if history.builds()}):
            raise NotFoundError(f"The store {self.root.url} has no finished build yet.")
        return found

    def choose_history(self, recipe: str | None = None, build: str | None = None) -> History:
        """The history that a reader means: the named one, the one with `build`, or the only one."""
        found = self.histories()
        if recipe is not None:
            if recipe not in found:
                raise NotFoundError(f"The store has no recipe '{recipe}'. {suggest(recipe, found)}")
            return found[recipe]
        if build is not None and len(found) > 1:
            # An id is the same build under any recipe, but a pin belongs to one recipe.
            having = [history for history in found.values() if build in history.builds()]
            if having:
                return min(having, key=lambda history: history.ledger().status(build) == "pruned")
            found = {
                name: history for name, history in found.items() if build in history.ledger().pins
            }
            if not found:
                raise NotFoundError(f"The store {self.root.url} has no build '{build}'.")
        # A sweep must not change what opening the store means.
        found = {name: found[name] for name in found if EXPERIMENT not in name} or found
        if len(found) > 1:
            raise SemdistError(
                f"The store {self.root.url} holds several recipes: {', '.join(found)}. "
                "Name one with recipe= or --recipe."
            )
        return next(iter(found.values()))

    def choose(self, recipe: str | None, build: str | None) -> tuple[History, str]:
        """The build that a reader means: the current one, unless `build` is an id or a pin."""
        history = self.choose_history(recipe, build)
        current = history.current() if build is None else None
        return history, current or curation.resolve(history, history.ledger(), build)


def _mark_name(path: str) -> str:
    return f"damaged/{Address.parse(path).name()}"
