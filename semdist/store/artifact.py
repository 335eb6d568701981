"""Artifacts: what a stage made, under a key that says how, sealed by a manifest."""

import errno
import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

from semdist.errors import DamagedError
from semdist.store.byte_folder import MANIFEST as MANIFEST
from semdist.store.byte_folder import MissingFromStore
from semdist.store.folder import Folder

FORMAT = 1
SHARDS = "artifacts/shards/"

Json = dict[str, Any]


def fingerprint(value: Any) -> str:
    """128 bits of the SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Spec:
    """All that decides an artifact's bytes. `inputs` maps each role to a content digest."""

    kind: str
    version: int
    settings: Json
    inputs: dict[str, str]

    @property
    def key(self) -> str:
        return fingerprint(vars(self))


def _digest(manifest: Json) -> str:
    needs = [need["digest"] for need in manifest["needs"]]
    return fingerprint({"files": manifest["files"], "info": manifest["info"], "needs": needs})


@dataclass(frozen=True)
class Artifact:
    """A finished artifact. `path` is relative to the store `root`."""

    root: Folder
    path: str
    manifest: Json

    @classmethod
    def load(cls, root: Folder, path: str) -> "Artifact":
        """Raises DamagedError unless the manifest matches its own key and digest."""
        artifact = cls(root, path, manifest := (root / path).read_json(MANIFEST))
        try:
            whole = (artifact.spec.key, _digest(manifest)) == (artifact.key, artifact.digest)
        except (KeyError, TypeError):
            whole = False
        if not whole:
            raise DamagedError.of(f"{root.url}/{path}/{MANIFEST}")
        return artifact

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path: a manifest grows with the corpus, as does the number of tasks."""
        return _reload, (self.root, self.path, self.digest)

    @classmethod
    def seal(
        cls,
        root: Folder,
        path: str,
        spec: Spec,
        files: Mapping[str, Json],
        info: Json,
        needs: Sequence["Artifact"] = (),
    ) -> "Artifact":
        """Write the manifest, after every file that it lists. The first writer's stands.

        It holds no time, host or file name, so it too has the same bytes on any cluster.
        """
        folder = root / path
        sizes = {name: stat.size for name, stat in folder.files().items()}
        for name, file in files.items():
            if sizes.get(name) != file["bytes"]:
                raise MissingFromStore(
                    errno.ENOENT, "A finished part is gone", f"{folder.url}/{name}"
                )
        # Writers that were killed leave drafts.
        for name in sizes.keys() - {*files, MANIFEST}:
            folder.remove(name)
        manifest = {
            **vars(spec),
            "files": dict(files),
            "info": info,
            "format": FORMAT,
            "inputs_checked": True,
            "key": spec.key,
            "needs": [{"path": need.path, "digest": need.digest} for need in needs],
        }
        folder.write_json(MANIFEST, {**manifest, "digest": _digest(manifest)})
        return cls.load(root, path)

    @property
    def spec(self) -> Spec:
        return Spec(**{field.name: self.manifest[field.name] for field in fields(Spec)})

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def model_name(self) -> str:
        """What the registry calls the class that made it: its kind, or a plug-in's reference."""
        return self.settings.get("plugin", self.kind)

    @property
    def key(self) -> str:
        return self.manifest["key"]

    @property
    def digest(self) -> str:
        return self.manifest["digest"]

    @property
    def settings(self) -> Json:
        return self.manifest["settings"]

    @property
    def info(self) -> Json:
        """The small statistics that the stage returned."""
        return self.manifest["info"]

    @property
    def inputs_checked(self) -> bool:
        """Whether its stage checked what it read. Those of releases up to 0.3.0 did not."""
        return self.manifest.get("inputs_checked", False)

    @property
    def folder(self) -> Folder:
        return self.root.finished(self.path, self.digest)

    @property
    def needs(self) -> list[Folder]:
        """The folders of the artifacts that this one is made of, such as a corpus's shards."""
        return [self.root.finished(need["path"], need["digest"]) for need in self.manifest["needs"]]

    def load_needs(self) -> list["Artifact"]:
        """The artifacts whose folders `needs` gives."""
        return [self.load(self.root, need["path"]) for need in self.manifest["needs"]]

    def needed_paths(self) -> set[str]:
        """The paths of its needs and of theirs in turn, as far as their manifests can be read."""
        paths = {need["path"] for need in self.manifest["needs"]}
        # Shards are many, and need nothing.
        for path in [path for path in paths if not path.startswith(SHARDS)]:
            with suppress(FileNotFoundError, DamagedError):
                paths |= self.load(self.root, path).needed_paths()
        return paths


@lru_cache(64)
def _reload(root: Folder, path: str, digest: str) -> Artifact:
    artifact = Artifact.load(root, path)
    if artifact.digest != digest:
        raise DamagedError.of(f"{root.url}/{path}/{MANIFEST}")
    return artifact
