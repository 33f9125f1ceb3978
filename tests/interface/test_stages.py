"""A model flows one way: no stage imports from a later one."""

import ast
from pathlib import Path

import pytest

import pipeline

PACKAGE = Path(pipeline.__file__).parent
STAGES = [
    *("errors", "resources", "files", "cache", "kept", "progress"),
    *("layers", "description", "graph", "formats", "validation"),
    *("operators", "compiler", "runtime", "api", "tools", "cli"),
    *("__init__", "__main__"),
]


def imported_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def breaches(stage, source):
    for name in imported_modules(source):
        package, inner, *_ = [*name.split("."), "__init__"]
        needs = inner if package == "pipeline" else "runtime" if package == "pyopencl" else STAGES[0]
        if needs not in STAGES[: STAGES.index(stage) + 1]:
            yield name


def test_no_stage_imports_a_later_one():
    found = {
        str(path.relative_to(PACKAGE)): names
        for path in PACKAGE.rglob("*.py")
        if (names := list(breaches(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), path.read_text("utf-8"))))
    }
    assert found == {}


@pytest.mark.parametrize(
    "source",
    ["from pipeline.runtime import pocl", "import pyopencl", "from pipeline import load", "def f(): import pipeline"],
)
def test_the_check_sees_a_breach(source):
    assert list(breaches("compiler", source))
