"""Killing a build's client or scheduler at random moments."""

import time

import semdist
from tests.cluster.rig import refusal, result
from tests.support import CORPUS, EVERY_STAGE, hashes

# A little fewer tasks than the diary notes in a whole build on one worker.
_TASKS = 100


def build_through_kills(rig, victims, random, expected):
    """Kill each victim in turn, then finish the build. Returns those that died during a run."""
    scheduler, _ = rig.scheduler(), rig.worker("--no-nanny")
    rig.write(CORPUS + "max_words = 500")
    previous = result(rig.start_build())["build"]
    owls = semdist.open(rig.store).frequencies("owl")
    rig.write(EVERY_STAGE)

    def previous_is_readable():
        build = semdist.open(rig.store)
        assert build.id in (previous, expected.id)
        assert build.id == expected.id or build.frequencies("owl").equals(owls)

    killed, receipts, finished, left = [], set(), set(), _TASKS
    for victim in [*victims, None]:
        rig.diary.write_text("")
        # In the first two thirds of what is left, so that the build does not end before its victim.
        client, moment = rig.start_build(), 1 + int(random.uniform(0, 2 / 3) * left)
        left -= moment
        while client.poll() is None and (victim is None or len(rig.begun()) < moment):
            previous_is_readable()
            time.sleep(0.05)
        time.sleep(random.uniform(0, 0.05))
        if client.poll() is None and victim == "client":
            client.kill()
            client.wait()
        elif client.poll() is None:
            scheduler.kill()
            if client.wait(100):
                assert "scheduler" in refusal(client)
            scheduler, _ = rig.scheduler(), rig.worker("--no-nanny")
        assert not receipts.intersection(rig.begun()), "a finished task or round ran again"
        if client.returncode == 0:
            built = {s["key"] for s in result(client)["stages"] if s["status"] == "built"}
            assert not built & finished, "a finished stage ran again"
            break
        assert victim, client.communicate()[1]
        killed.append(victim)
        previous_is_readable()
        receipts |= set(map(str, rig.store.glob("scratch/*/receipts/*.json")))
        finished |= {path.parent.name for path in rig.store.glob("artifacts/*/*/manifest.json")}

    build = semdist.open(rig.store)
    assert build.id == expected.id
    for path in build.provenance["artifacts"]:
        assert hashes(rig.store / path) == hashes(f"{expected._store.root.url}/{path}")
    assert not list(rig.store.glob("artifacts/**/.*")), "a killed writer's draft is left"
    return killed
