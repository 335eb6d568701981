"""Building a recipe again with one worker, which takes its tasks from the last to the first."""

import shutil

from benchmarks import harness
from benchmarks.serial import Serial
from tests.support import hashes


class Backwards(Serial):
    def submit(self, label, function, **placement):
        return function

    def completed(self, futures):
        return ((place, futures[place]()) for place in reversed(range(len(futures))))


def assert_same_bytes_alone(folder, copy):
    shutil.copytree(folder / "corpus", copy / "corpus")
    harness.build(copy / "recipe.toml", (folder / "recipe.toml").read_text(), Backwards())
    assert hashes(copy / "store/artifacts") == hashes(folder / "store/artifacts")
