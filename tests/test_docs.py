"""The README and docs/ say what is so. docs/architecture.md explains the marks above blocks."""

import os
import re
import runpy
import shlex
import shutil
import sys
import tomllib
import warnings
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pytest
from matplotlib import pyplot
from typer.main import get_command
from typer.testing import CliRunner

import semdist
from semdist.builds.in_order import build_in_order, night_in_order
from semdist.cli import app
from semdist.recipe import load_recipe, parse_recipe
from semdist.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DEMO = ROOT / "semdist/cli/demo.toml"
# These commands run in this process, without the Prefect and Dask that tests/cli starts for them.
FLOWS = {"build": build_in_order, "nightly": night_in_order}


class Block(NamedTuple):
    line: int
    mark: str
    language: str
    text: str

    @property
    def runs(self):
        plain = self.language in ("python", "sh") and not self.mark
        return plain or self.mark.startswith(("build", "file: ", "append: "))

    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    def code(self, page):
        """Compiled so that a traceback names the page's line."""
        return compile("\n" * self.line + self.text, page, "exec")


def blocks(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start(3)), found[1] or "", found[2], found[3])
        for found in re.finditer(r"(?ms)^(?:<!-- ([^\n]*) -->\n)? *```(\w*)\n(.*?)^ *```$", text)
    ]


def pages(chosen):
    return pytest.mark.parametrize("page", list(chosen), ids=lambda page: page.name)


@pytest.fixture
def folder(page, tmp_path, monkeypatch, own_plugins):
    """The working folder, with a page's files in it."""
    monkeypatch.chdir(tmp_path)
    for block in blocks(page):
        if block.mark.startswith("file: "):
            path = Path(block.mark.removeprefix("file: "))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)
    yield tmp_path
    for module in tmp_path.glob("demo/*.py"):
        sys.modules.pop(module.stem, None)


def merged(tables, more):
    nested = [key for key in more if isinstance(tables.get(key), dict)]
    return tables | more | {key: merged(tables[key], more[key]) for key in nested}


def recipe_of(tables, path):
    return parse_recipe(Path(path).absolute(), tables)


def write_texts(folder):
    """Stands in for a reader's own files: a few of the demo's articles, as plain text."""
    folder.mkdir()
    for document in islice(semdist.read_corpus(["demo/enwiki-sample.xml.bz2"]), 8):
        lines = map(" ".join, document.sentences)
        (folder / f"{document.title}.txt").write_text("\n".join(lines))


@pages(page for page in PAGES if any(block.runs for block in blocks(page)))
def test_every_block_runs_on_the_demo(page, folder, demo, serial, request):
    # A store's files never change, so links to them make a copy.
    shutil.copytree(demo / "store", "demo/store", copy_function=os.link)
    shutil.copytree(demo, "demo", ignore=shutil.ignore_patterns("store"), dirs_exist_ok=True)
    if page.name == "guide.md":
        write_texts(folder / "texts")
    tables, names = tomllib.loads(DEMO.read_text()), {}
    request.addfinalizer(lambda: pyplot.close("all"))
    for block in blocks(page):
        if block.mark == "build":
            tables = merged(tables, tomllib.loads(block.text))
            # A page's plug-ins must reach real workers.
            on = request.getfixturevalue("executor") if list(Path("demo").glob("*.py")) else serial
            build_in_order(recipe_of(tables, "demo/recipe.toml"), on)
        elif block.mark.startswith("append: "):
            with Path(block.mark.removeprefix("append: ")).open("a") as file:
                file.write(f"\n{block.text}")
        elif block.language == "python" and not block.mark:
            with warnings.catch_warnings(action="error"):
                exec(block.code(page), names)
        elif block.language == "sh" and not block.mark:
            for program, *words in block.commands():
                ends = program == "semdist" and words[0] not in ("demo", "evaluate", "schedule")
                assert ends, f"line {block.line}: mark it as not run"
                if words[0] in FLOWS:
                    FLOWS[words[0]](load_recipe(Path(words[1])), serial)
                else:
                    done = CliRunner().invoke(app, words, catch_exceptions=False)
                    assert done.exit_code == 0, done.output


@pages(PAGES)
def test_every_block_is_sound_even_if_it_is_not_run(page, folder):
    commands = get_command(app).commands
    for block in blocks(page):
        assert block.language in ("python", "sh", "toml", "csv", "text", ""), block
        assert re.fullmatch(r"|build|(not run|file|append): .+", block.mark), block
        if block.language == "python":
            block.code(page)
        elif block.language == "toml":
            base = DEMO.read_text() if block.runs else 'corpus.paths = ["a"]'
            recipe_of(merged(tomllib.loads(base), tomllib.loads(block.text)), "demo/recipe.toml")
        elif block.language == "sh":
            for program, *words in block.commands():
                if program == "semdist":
                    commands[words[0]].make_context(words[0], words[1:])


@pages(PAGES)
def test_every_link_and_script_is_there(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    modules = re.findall(r"python -m ((?:benchmarks|tests)\.[\w.]+)", text)
    files = re.findall(r"(?<![\w/])(?:flows|infra|docs|tests)/[\w/.-]+\.(?:py|toml|yaml)", text)
    for module in (ROOT / name.replace(".", "/") for name in modules):
        assert module.with_suffix(".py").exists() or (module / "__main__.py").exists()
    for name in files:
        assert (ROOT / name).exists()
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        in_source = (ROOT / name).exists() or (ROOT / "semdist" / name).exists()
        assert in_source or name.startswith("demo/"), name


def test_the_picture_of_the_layers_is_the_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    picture = blocks(ROOT / "docs/architecture.md")[0].text
    assert ["__main__", *(line.split("  ")[0] for line in picture.splitlines())] == layers


@pytest.mark.parametrize("path", sorted(ROOT.glob("flows/*/*.toml")), ids=lambda path: path.name)
def test_every_shipped_recipe_is_valid(path):
    assert load_recipe(path).name == path.stem


def test_the_readme_lists_every_page_and_the_pages_every_command_and_option():
    for page in PAGES[1:]:
        assert f"(docs/{page.name})" in PAGES[0].read_text()
    text = "".join((ROOT / "docs" / name).read_text() for name in ("cli.md", "history.md"))
    for name, command in get_command(app).commands.items():
        assert f"`semdist {name} " in text
        for option in command.params:
            assert option.param_type_name == "argument" or any(o in text for o in option.opts)


class Undescribed(Settings):
    size: int = 1


def test_the_page_of_keys_is_that_of_the_settings_classes():
    script = runpy.run_path(str(ROOT / "docs/recipes.py"))
    assert script["page"]() == script["PAGE"].read_text(), "Run python docs/recipes.py."
    with pytest.raises(LookupError, match=r"Undescribed\.size needs a docstring"):
        script["_row"](Undescribed, "size")
