"""Commands, each in a new process. Those that write get a copy of the store."""

import os
import shutil
import subprocess
import sys
from functools import partial
from itertools import count

import semdist
from benchmarks.calls.builds import SPEECHES
from benchmarks.calls.case import Race, case, python
from benchmarks.harness import DATA

HASHING = """
import hashlib, pathlib, sys
for path in filter(pathlib.Path.is_file, pathlib.Path(sys.argv[1]).rglob("*")):
    hashlib.file_digest(path.open("rb"), "sha256")
"""
TREES = DATA / "trees" / "gum"
SMALL_RECIPE = f"""
corpus.paths = ["{TREES}"]
spaces.skipgram = {{ model = "skipgram", dimensions = 50 }}
"""
NUMBERS = count()


def command(subject, *arguments):
    return partial(python, "-m", "semdist", *arguments, cwd=subject.scratch)


def copied(subject):
    """A copy of the store, and its recipe. Artifacts never change, so their files are shared."""
    store, recipe = subject.scratch / subject.store.name, f"{subject.store}.toml"
    if not store.exists():
        ignore = shutil.ignore_patterns("artifacts")
        shutil.copytree(subject.store, store, ignore=ignore)
        shutil.copytree(subject.store / "artifacts", store / "artifacts", copy_function=os.symlink)
    return store, shutil.copy(recipe, subject.scratch)


def small_recipe(subject):
    """A recipe in a folder of its own, with no store yet."""
    (folder := subject.scratch / f"new-{next(NUMBERS)}").mkdir()
    (folder / "recipe.toml").write_text(SMALL_RECIPE)
    return folder / "recipe.toml"


@case("semdist neighbors", peer="gensim")
def _(subject):
    # gensim's own format, memory-mapped, is the fastest that it loads.
    subject.gensim.save(saved := str(subject.scratch / "gensim"))
    theirs = "from gensim.models import KeyedVectors as K; K.load(%r, mmap='r').most_similar('war')"
    return Race(
        command(subject, "neighbors", subject.store, "war", "--space", "skipgram"),
        partial(python, "-c", theirs % saved),
    )


@case("semdist verify", peer="hashlib")
def _(subject):
    return Race(
        command(subject, "verify", copied(subject)[0]),
        partial(python, "-c", HASHING, subject.store / "artifacts"),
    )


@case("semdist builds")
def _(subject):
    return command(subject, "builds", subject.store)


@case("semdist report")
def _(subject):
    return command(subject, "report", subject.store)


@case("semdist export")
def _(subject):
    return command(subject, "export", subject.store, "svd.bin", "--space", "svd", "--overwrite")


@case("semdist surprisal", "20 sentences")
def _(subject):
    subject.build.language_model("trigram")
    (file := subject.scratch / "stimuli.txt").write_text("\n".join(subject.sentences(20)))
    return command(subject, "surprisal", subject.store, file)


@case("semdist plan", "nothing to do")
def _(subject):
    return command(subject, "plan", copied(subject)[1])


@case("semdist plan", "no store yet")
def _(subject):
    (folder := subject.scratch / "unbuilt").mkdir()
    return command(subject, "plan", shutil.copy(f"{subject.store}.toml", folder))


def unchanged(name, subject):
    """An untimed run comes first, since the store may be from another version or command."""
    (run := command(subject, name, copied(subject)[1]))()
    return run


for name in "build", "evaluate", "nightly":
    case(f"semdist {name}", "nothing to do")(partial(unchanged, name))


@case("semdist.build", "nothing to do")
def _(subject):
    return partial(semdist.build, copied(subject)[1])


def in_turn(subject, *commands):
    """Commands on the store, of which the later undo the earlier."""
    runs = [command(subject, name, copied(subject)[0], *more) for name, *more in commands]
    return Race(lambda: [run() for run in runs], calls=len(runs))


@case("semdist pin, semdist unpin", once=True)
def _(subject):
    return in_turn(subject, ["pin", "timed"], ["unpin", "timed"])


@case("semdist rollback, semdist promote", once=True)
def _(subject):
    return in_turn(subject, ["rollback"], ["promote", subject.build.id])


@case("semdist prune", "a dry run")
def _(subject):
    return in_turn(subject, ["prune", "--days", "0", "--dry-run"])


@case("semdist preview", once=True)
def _(subject):
    return command(subject, "preview", SPEECHES)


@case("semdist init", once=True)
def _(subject):
    return lambda: command(subject, "init", SPEECHES, "-o", f"{next(NUMBERS)}.toml")()


@case("semdist build", "a small recipe", once=True)
def _(subject):
    return lambda: command(subject, "build", small_recipe(subject))()


@case("semdist.build", "a small recipe, on warm workers", once=True)
def _(subject):
    semdist.build(small_recipe(subject))
    return lambda: semdist.build(small_recipe(subject))


@case("semdist demo", once=True)
def _(subject):
    return lambda: command(subject, "demo", f"demo-{next(NUMBERS)}")()


@case("semdist schedule", "until its server answers", once=True)
def _(subject):
    def start():
        arguments = "-m", "semdist", "schedule", small_recipe(subject), "--cron", "0 0 29 2 *"
        with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            process.kill()

    return start
