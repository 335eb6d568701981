"""What each way of installing semdist gets."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCK = {p["name"]: p for p in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}


def imported_packages():
    for file in ROOT.glob("semdist/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_a_plain_install_has_all_that_the_source_imports_outside_an_extra():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    # numba and pydantic each pin their own lower half.
    declared |= {"llvmlite", "pydantic-core"}
    providers = packages_distributions()
    missing = {
        name
        for name in set(imported_packages()) - sys.stdlib_module_names - {"semdist"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [])))
    }
    assert missing <= {
        *("jax", "optax", "spacy", "huggingface_hub", "onnxruntime", "tokenizers"),
        *("IPython", "sklearn"),  # These come with the extra `notebooks`.
    }


def test_the_demo_installs_no_extra_and_setup_installs_all():
    def sync(target):
        command = ["make", "--dry-run", "--no-print-directory", target]
        lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
        [flags] = re.findall(r" sync (.*)", lines)
        return {flag for flag in flags.split() if re.search("extra|group", flag)}

    assert sync("demo") == {"--no-default-groups"}
    assert sync("setup") == {"--all-extras", "--all-groups"}


def test_the_image_has_networks_and_a_pipeline_for_the_locked_spacy():
    dockerfile = (ROOT / "infra/Dockerfile").read_text()
    wanted = set(PROJECT["optional-dependencies"]) - {"notebooks"}
    syncs = re.findall(r"uv sync .*", dockerfile)
    assert [set(re.findall(r"--extra (\w+)", sync)) for sync in syncs] == [wanted] * 2
    # A pipeline loads only in the minor version of spaCy that it was made for.
    [minor] = re.findall(r"en_core_web_sm-(\d+\.\d+\.)", dockerfile)
    assert LOCK["spacy"]["version"].startswith(minor)
