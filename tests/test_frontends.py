"""The ACP server and the examples show that a frontend needs only public names."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

from skein_runtime import Agent

ROOT = Path(__file__).parents[1]
PUBLIC = ("skein_core", "skein_core.display", "skein_core.events", "skein_runtime", "skein_llm")
FRONTENDS = [*(ROOT / "skein_cli/acp").glob("*.py"), *(ROOT / "examples").glob("*.py")]


def nodes(file, kind):
    return [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, kind)]


@pytest.mark.parametrize("file", FRONTENDS, ids=lambda file: file.name)
def test_it_imports_public_names_and_leaves_the_engine_alone(file):
    for node in nodes(file, ast.ImportFrom):
        if re.match("skein_(core|runtime|llm|tui)", node.module):
            assert node.module in PUBLIC
            assert {each.name for each in node.names} <= set(import_module(node.module).__all__)
    assert not {"engine", "intake"} & {node.attr for node in nodes(file, ast.Attribute)}


def test_the_manual_names_all_that_is_public():
    page = (ROOT / "docs/library.md").read_text()
    names = [name for name in vars(Agent) if not name.startswith("_")]
    names += Agent.__init__.__kwdefaults__
    names += (name for module in PUBLIC for name in getattr(import_module(module), "__all__", ()))
    assert [name for name in names if not re.search(rf"`[^`\n]*\b{name}\b", page)] == []


@pytest.mark.parametrize("folder", ["skein_cli", "skein_tui"])
def test_no_frontend_reaches_into_the_driver(folder):
    files = [*(ROOT / folder).rglob("*.py")]
    assert files and not [f for f in files for n in nodes(f, ast.Attribute) if n.attr == "driver"]
