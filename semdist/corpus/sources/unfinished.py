"""Files that are still being written, which are left for a later run."""

import re
import time
from collections.abc import Iterable

from semdist.corpus.sources.listing import Match, match_files
from semdist.errors import SemdistError

UNFINISHED = "still being written"
QUIET_SECONDS = 3.0

# Browsers, FTP clients and rclone rename these when they are done.
_PARTIAL_SUFFIX = re.compile(r"(?i)\.(part|partial|filepart|crdownload|tmp)\Z")


def is_partial(url: str, entry: str) -> bool:
    """Whether a file is named like a partial download, which its entry does not ask for."""
    return bool(_PARTIAL_SUFFIX.search(url) and not _PARTIAL_SUFFIX.search(entry))


def changing(matches: Iterable[Match], listed_at: float) -> set[str]:
    """The URLs of files that change while they are watched.

    A file that changed shortly before `listed_at` is watched until it has been quiet for
    QUIET_SECONDS. An object store shows only whole files, and gives no such time as a number.
    """
    recent = {}
    for match in matches:
        if isinstance(changed := match.info.get("mtime"), float):
            # A copy may keep its original's time of change.
            changed = max(changed, match.info.get("created") or 0)
            if changed > listed_at - QUIET_SECONDS:
                recent[match.url] = changed, match
    if recent:
        newest = max(changed for changed, _ in recent.values())
        time.sleep(min(max(newest + QUIET_SECONDS - time.time(), 0), QUIET_SECONDS))
    return {url for url, (_, match) in recent.items() if _has_changed(match)}


def _has_changed(before: Match) -> bool:
    try:
        now = match_files(before.url)[0].info
    except SemdistError:
        return True
    return any(now.get(name) != before.info.get(name) for name in ("size", "mtime", "ino"))
