"""Imports point down the layers that docs/architecture.md lists, and no job imports another."""

import ast
import re

import pytest

from kagkeras import _HOMES
from tests.helpers import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
ROWS = [re.findall(r"`(\w+)/?`", row) for row in re.findall(r"(?m)^\| (`.*?) \|", PAGE)]
DEPTH = {name: depth for depth, names in enumerate(ROWS) for name in names}
JOBS = set(ROWS[DEPTH["leaves"]])


def imported(source):
    """The top-level parts of the package that some code reaches, in any way of writing it."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom(level=0):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            case ast.Attribute(value=ast.Name(id="kagkeras")):
                names = [f"kagkeras.{node.attr}"]
            case ast.ImportFrom():
                raise AssertionError("a relative import")
            case _:
                continue
        for parts in (name.split(".") for name in names):
            if parts[0] == "kagkeras" and len(parts) > 1 and not parts[1].startswith("__"):
                yield _HOMES.get(parts[1], parts[1]).split(".")[0]


def faults(own, source):
    return [
        other
        for other in imported(source)
        if DEPTH[other] < DEPTH[own] or (own != other and {own, other} <= JOBS)
    ]


def test_the_package_follows_its_layers():
    for file in (ROOT / "kagkeras").rglob("*.py"):
        own = file.relative_to(ROOT / "kagkeras").parts[0].removesuffix(".py")
        assert own.startswith("__") or not faults(own, file.read_text()), file


@pytest.mark.parametrize(
    "source",
    [
        "import kagkeras.cli",
        "from kagkeras import recipes",
        "def f():\n    from kagkeras.birds.labels import NOCALL",
        "import kagkeras\nkagkeras.IndividualMatcher()",
    ],
)
def test_a_wrong_import_is_seen(source):
    assert faults("leaves", source)
