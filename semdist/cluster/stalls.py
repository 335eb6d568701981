"""Finding workers that have stopped without dying, so that their tasks can run elsewhere.

A worker sends no heartbeat while a task holds the GIL, or while its machine is overloaded. So
silence alone proves little, and a silent worker's nanny is asked whether it still uses the CPU.
"""

import logging
import time
from dataclasses import dataclass
from typing import Any

from distributed import Client

from semdist.cluster import nannies

# The stimulus with which semdist itself removes a worker from the scheduler.
STALLED = "semdist-stalled"
# A worker is named after this long without a heartbeat,
WARN_SECONDS = 20.0
# and dropped after this long without using the CPU either, or twice that if no nanny can tell.
STALL_SECONDS = 60.0
DROPPED = "was dropped, since it had stalled"
# A longer gap between two checks may mean that the client was suspended, and its workers with it.
_LONGEST_GAP_SECONDS = 5.0


@dataclass
class _Silence:
    """The time since a worker's last `heartbeat`.

    silent: seconds since then. idle: seconds since then, or since it last used the CPU.
    """

    heartbeat: float
    silent: float = 0
    idle: float = 0
    cpu_seconds: float | None = None


class Stalls:
    """A run's record of silent workers, which it names and then drops."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._silences: dict[str, _Silence] = {}
        self._checked = time.monotonic()

    def check(self, workers: dict[str, dict[str, Any]]) -> None:
        """workers: the scheduler's description of each, by address."""
        now = time.monotonic()
        gap, self._checked = min(now - self._checked, _LONGEST_GAP_SECONDS), now
        before, self._silences = self._silences, {}
        for address, worker in workers.items():
            silence = before.get(address)
            if not silence or silence.heartbeat != worker["last_seen"]:
                silence = _Silence(worker["last_seen"])
            else:
                if silence.silent < WARN_SECONDS <= silence.silent + gap:
                    logging.getLogger(__name__).warning(
                        "The worker %s has not answered for %g s. Unless it is only busy, its "
                        "tasks will run elsewhere.",
                        address,
                        WARN_SECONDS,
                    )
                silence.silent += gap
                silence.idle += gap
            self._silences[address] = silence

        suspects = {a: s for a, s in self._silences.items() if s.silent >= WARN_SECONDS}
        used = nannies.cpu_seconds(self._client, [workers[a]["nanny"] for a in suspects])
        for (address, silence), cpu in zip(suspects.items(), used, strict=True):
            if cpu is not None:
                if silence.cpu_seconds not in (None, cpu):
                    silence.idle = 0
                silence.cpu_seconds = cpu
            if silence.idle >= STALL_SECONDS * (2 if cpu is None else 1):
                self._drop(address, workers[address]["nanny"])

    def _drop(self, address: str, nanny: str | None) -> None:
        """A nanny kills and replaces it. Otherwise it finds itself unknown on waking, and exits."""

        async def drop(stimulus: str, dask_scheduler: Any) -> None:
            await dask_scheduler.remove_worker(address, stimulus_id=stimulus, close=False)
            if nanny:
                restart = dask_scheduler.rpc(nanny).restart
                dask_scheduler._ongoing_background_tasks.call_soon(restart, reason=stimulus)

        self._client.run_on_scheduler(drop, STALLED)
