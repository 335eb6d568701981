"""Killing a build's client or scheduler at random moments."""

import shutil
import time

import semdist
from tests.cluster.rig import refusal, result
from tests.store.every_stage import EVERY_KIND, compilation_settings, write_project
from tests.support import CORPUS, hashes

# A little fewer tasks than the diary notes in a whole build on one worker.
_TASKS = 550


def build_through_kills(rig, victims, random, source, traps=()):
    """Kill each victim in turn, then finish the build. Returns those that died during a run.

    source: the folder where EVERY_KIND was built in peace. traps: tasks that each kill a worker.
    """
    expected = semdist.open(source / "store")
    shutil.rmtree(rig.folder)
    write_project(rig.folder)
    rig.env |= compilation_settings(source)
    scheduler, _ = rig.scheduler(), rig.worker()
    rig.write(CORPUS + "max_words = 500")
    previous = result(rig.start_build())["build"]
    owls = semdist.open(rig.store).frequencies("owl")
    rig.write(EVERY_KIND)
    for number, task in enumerate(traps):
        (rig.traps / str(number)).write_text(task)

    def previous_is_readable():
        build = semdist.open(rig.store)
        assert build.id in (previous, expected.id)
        assert build.id == expected.id or build.frequencies("owl").equals(owls)

    killed, receipts, finished, left = [], set(), set(), _TASKS
    for victim in [*victims, None]:
        rig.diary.write_text("")
        # Kills are spread over all that is left, and the build does not end before the last.
        share = random.uniform(0, 2) / (len(victims) - len(killed) + 2)
        client, moment = rig.start_build(), 1 + int(share * left)
        while client.poll() is None and (victim is None or len(rig.begun()) < moment):
            previous_is_readable()
            time.sleep(0.2)
        time.sleep(random.uniform(0, 0.05))
        if client.poll() is None and victim == "client":
            client.kill()
            client.wait()
        elif client.poll() is None:
            scheduler.kill()
            if client.wait(100):
                assert "scheduler" in refusal(client)
            scheduler, _ = rig.scheduler(), rig.worker()
        assert not receipts.intersection(rig.begun()), "a finished task or round ran again"
        if client.returncode == 0:
            built = {s["key"] for s in result(client)["stages"] if s["status"] == "built"}
            assert not built & finished, "a finished stage ran again"
            break
        assert victim, client.communicate()[1]
        killed.append(victim)
        left = max(0, left - len(rig.begun()))
        previous_is_readable()
        receipts |= set(map(str, rig.store.glob("scratch/*/*/receipts/*.json")))
        finished |= {path.parent.name for path in rig.store.glob("artifacts/*/*/manifest.json")}

    build = semdist.open(rig.store)
    assert build.id == expected.id
    for path in build.provenance["artifacts"]:
        assert hashes(rig.store / path) == hashes(source / "store" / path)
    assert not list(rig.store.glob("artifacts/**/.*")), "a killed writer's draft is left"
    assert not (idle := [t.read_text() for t in rig.traps.iterdir()]), f"{idle} killed no worker"
    return killed
