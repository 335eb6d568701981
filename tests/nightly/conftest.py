import pytest

from benchmarks import harness
from tests.support import shrink, write_word_pairs


@pytest.fixture
def night(serial, tmp_path, monkeypatch):
    """Builds a recipe's text in `tmp_path` through the gate, and returns the decision."""
    shrink(monkeypatch.setattr)
    write_word_pairs(tmp_path)
    return lambda text, name="recipe": harness.night(tmp_path / f"{name}.toml", text, serial)
