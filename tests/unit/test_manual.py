"""The manual's links, the paths that point into it, and its manifests are all valid."""

import re
from collections import Counter
from pathlib import Path

import pytest
import yaml

from dflash_operator.api.spec import Spec

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCES = (".ci", ".github", "benchmarks", "charts", "crds", "demo", "docs", "examples", "hack", "images", "operator")
# This one names a file in a patch for vLLM.
NOT_OUR_DOCS = ROOT / "tests" / "images" / "test_scripts.py"
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives to the page's headings. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in counts.items() for number in range(count)}


def links(page):
    """Each relative link of the page, as the file that it leads to and an anchor, which may be empty."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def repository_files():
    nested = (path for folder in (*SOURCES, "testbed", "tests") for path in (ROOT / folder).rglob("*"))
    return [path for path in (*ROOT.iterdir(), *nested) if path.is_file() and "__pycache__" not in path.parts]


def yaml_documents(page):
    blocks = (text for language, text in CODE_BLOCK.findall(page.read_text()) if language == "yaml")
    return [document for text in blocks for document in yaml.safe_load_all(text)]


@each_page
def test_every_relative_link_resolves(page):
    assert [link for link in links(page) if not resolves(*link)] == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs" / "README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {path for path, _ in links(index)} == {index}


def test_every_page_that_a_file_names_exists():
    named = [
        (path, page, anchor)
        for path in repository_files()
        if path != NOT_OUR_DOCS
        for page, anchor in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)(?:#([\w-]+))?", path.read_text(errors="ignore"))
    ]
    assert named
    assert [(path, page, anchor) for path, page, anchor in named if not resolves(ROOT / page, anchor)] == []


def test_every_whole_manifest_is_valid():
    manifests = [each for page in PAGES for each in yaml_documents(page) if each.get("kind") == "DFlashDeployment"]
    assert manifests
    for manifest in manifests:
        assert manifest["apiVersion"] == "serving.dflash.dev/v1alpha1"
        assert manifest["metadata"]["name"]
        Spec.model_validate(manifest["spec"])
