"""Frontends stay thin: they use the agent and the services."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("folder", ["skein_cli", "skein_tui", "skein_runtime/dialogue", "examples"])
def test_no_frontend_reaches_into_the_driver(folder):
    files = list((ROOT / folder).rglob("*.py"))
    uses = [
        f"{file.relative_to(ROOT)}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr == "driver"
    ]
    assert files and not uses
