import ast
from pathlib import Path
from typing import get_args

import pytest

import dflash_operator
from dflash_operator.api.site import Site
from dflash_operator.api.spec import AbilityName, EngineName
from dflash_operator.engines.profile import Ability, release_of_image
from dflash_operator.engines.registry import ENGINES, PROFILES, QUERIES

PACKAGE = Path(dflash_operator.__file__).parent
# The layer below the engines lists their names: what a spec may say, and the site's image for each.
LISTS = {"api/engine.py": ["vllm", "sglang"], "api/site.py": ["vllm", "sglang"]}


def mentions(source):
    """The places where code singles out an engine: by its name, its title, its metrics or its module."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(str(text)) if text.lower().partition(":")[0] in ENGINES:
                yield text
            case ast.Import(names) | ast.ImportFrom(names=names):
                parts = {part for each in names for part in f"{getattr(node, 'module', '')}.{each.name}".split(".")}
                yield from sorted(parts & set(ENGINES))
            case ast.Compare() if "DEFAULT_ENGINE" in ast.unparse(node):
                yield "DEFAULT_ENGINE"


def test_nothing_outside_engines_branches_on_an_engines_name():
    files = {str(path.relative_to(PACKAGE)): path for path in PACKAGE.rglob("*.py")}
    # A method's file lists what each engine needs for it.
    outside = {name: path for name, path in files.items() if not name.startswith(("engines/", "methods/"))}
    found = {name: list(mentions(path.read_text())) for name, path in outside.items()}
    assert {name: each for name, each in found.items() if each} == LISTS


@pytest.mark.parametrize(
    "source",
    [
        "x == 'sglang'",
        "x == 'vLLM'",
        "f('vllm:drafts')",
        "from a.sglang import B",
        "from a import vllm",
        "x != DEFAULT_ENGINE",
    ],
)
def test_a_branch_would_be_found(source):
    assert list(mentions(source))


def test_every_engine_that_a_spec_may_name_is_whole_and_its_image_is_the_newest_known():
    images = Site(jobImage="jobs").engine_images
    assert set(get_args(EngineName)) == set(ENGINES) == set(PROFILES) == set(QUERIES) == set(images)
    assert all(release_of_image(images[name]) == PROFILES[name].newest_known for name in ENGINES)


def test_every_ability_can_be_declared_and_is_in_the_manual():
    assert list(get_args(AbilityName)) == [each.value for each in Ability]
    page = (PACKAGE.parents[1] / "docs" / "engines.md").read_text()
    assert [each for each in Ability if f"`{each.value}`" not in page] == []
