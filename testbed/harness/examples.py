"""The examples that fit a DFlashDeployment into a platform."""

from pathlib import Path

import yaml

PLATFORM = Path(__file__).parents[2] / "examples" / "platform"


def example(name):
    """Return the documents of a file."""
    return list(yaml.safe_load_all((PLATFORM / f"{name}.yaml").read_text()))


def objects_of(kind):
    return [each for file in sorted(PLATFORM.iterdir()) for each in example(file.stem) if each.get("kind") == kind]


def route_matches():
    rules = (rule for route in objects_of("HTTPRoute") for rule in route["spec"]["rules"])
    # A rule with no matches takes every path.
    return [match["path"] for rule in rules for match in rule["matches"]]


def routed_paths():
    return {match["value"] for match in route_matches()}
