import re
from pathlib import Path

import pytest

from semdist.recipe import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = rf"(?s)```{language}\n(.*?)```"
    return [block for page in PAGES for block in re.findall(pattern, page.read_text())]


@pytest.mark.parametrize(
    "text", [*blocks("toml"), *map(Path.read_text, ROOT.glob("flows/*/*.toml"))], ids=len
)
def test_every_recipe_shown_is_valid(text, tmp_path):
    corpus = "" if "[corpus]" in text else '[corpus]\npaths = ["a"]\n'
    (tmp_path / "r.toml").write_text(corpus + text)
    assert load_recipe(tmp_path / "r.toml").name == "r"


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), page
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
                slugs = (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)
                assert anchor in slugs, page
