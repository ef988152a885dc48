"""The Python names that a release offered can still be imported from the same paths.

Each line of tests/released/names-VERSION.txt is `module:name` or `module:Class.member`. Never edit those files: after a
rename, leave an alias.
"""

import ast
import importlib
import inspect
from collections import defaultdict
from pathlib import Path

import pytest

RECOVER_EXTRA = ("accelerate", "psutil", "safetensors", "torch", "transformers")


def released_names():
    by_module = defaultdict(list)
    for path in sorted((Path(__file__).parents[1] / "released").glob("names-*.txt")):
        for line in path.read_text().splitlines():
            module, name = line.split(":")
            by_module[module].append(name)
    return by_module


RELEASED_NAMES = released_names()


def members_of(cls):
    """Return the class's attributes and fields, and the attributes that its methods set on `self`."""
    members = set(dir(cls))
    for base in cls.__mro__:
        if base.__module__.startswith("dflash_operator."):
            members.update(vars(base), inspect.get_annotations(base))
            for node in ast.walk(ast.parse(inspect.getsource(base))):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                        members.add(node.attr)
    return members


@pytest.mark.parametrize("module_name", RELEASED_NAMES)
def test_released_names_keep_their_import_paths(module_name):
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if module_name.startswith("dflash_operator.recover.") and error.name in RECOVER_EXTRA:
            pytest.skip("needs the recover extra")
        raise
    names = set(RELEASED_NAMES[module_name])
    present = set(dir(module))
    for owner in {name.partition(".")[0] for name in names if "." in name} & present:
        present.update(f"{owner}.{member}" for member in members_of(getattr(module, owner)))
    assert sorted(names - present) == []
