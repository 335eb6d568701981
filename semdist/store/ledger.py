"""What has become of each of a recipe's builds."""

from dataclasses import dataclass, field

from semdist.store.artifact import Json


@dataclass
class Ledger:
    """The state of a recipe's builds, found by replaying its log.

    length: the number of events. claim: the last `claimed` event.
    promoted: the builds that were made current and not rolled back. The last is current.
    trusted: those since a person last chose the current build, which the gate compares with.
    last_events: by build, other than pins. Oldest first, which no rollback changes.
    rolled_back: by build, the time of that, until it is promoted. Pruning does not clear this.
    last_used: when each build was last current, or was held.
    rollbacks: the `rolled_back` events, unless their build has been promoted since.
    accepted: the rolled-back files and settings that a person let back in by promoting a build.
    open_night: the last claim, if it is a night's, and nothing since has said how that ended.
    """

    length: int = 0
    claim: Json | None = None
    promoted: list[str] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    last_events: dict[str, Json] = field(default_factory=dict)
    last_used: dict[str, str] = field(default_factory=dict)
    rolled_back: dict[str, str] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    rollbacks: list[Json] = field(default_factory=list)
    accepted: set[str] = field(default_factory=set)
    open_night: Json | None = None

    @property
    def current(self) -> str | None:
        return self.promoted[-1] if self.promoted else None

    @property
    def unpruned(self) -> list[str]:
        """The builds that are not pruned, oldest first."""
        return [build for build in self.last_events if self.status(build) != "pruned"]

    def status(self, build: str) -> str:
        """One of current, replaced, held, rolled back, pruned and unfinished."""
        if build == self.current:
            return "current"
        event: str = self.last_events.get(build, {}).get("event", "unfinished")
        return {"promoted": "replaced", "rolled_back": "rolled back"}.get(event, event)

    def apply(self, event: Json) -> None:
        self.length += 1
        kind, build = event["event"], event.get("build", "")
        if kind in ("failed", "held") or event.get("gated"):
            self.open_night = None
        if kind == "failed":
            return
        if kind == "claimed":
            self.claim, self.open_night = event, event if event.get("nightly") else None
            return
        if kind == "pinned":
            self.pins[event["name"]] = build
            return
        if kind == "unpinned":
            del self.pins[event["name"]]
            return
        if kind in ("promoted", "rolled_back") and self.current:
            self.last_used[self.current] = event["time"]
        if kind == "rolled_back":
            # It names the build that is left; every build after its target is left with it.
            while self.promoted and self.current != event["to"]:
                left = self.promoted.pop()
                self.rolled_back[left] = event["time"]
                if self.status(left) != "pruned":
                    self.last_events[left] = event
            self.rolled_back.pop(event["to"], None)
            self.rollbacks.append(event)
            self.trusted = [event["to"]]
            return
        before = self.last_events.pop(build, {})
        self.last_events[build] = event
        if kind == "promoted":
            self.promoted.append(build)
            self.rolled_back.pop(build, None)
            self.rollbacks = [r for r in self.rollbacks if r["build"] != build]
            if not event.get("gated"):
                self.accepted.update(before.get("returned", ()))
            self.trusted = [*self.trusted, build] if event.get("gated") else [build]
        if kind != "pruned":
            self.last_used[build] = event["time"]
