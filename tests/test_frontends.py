"""Frontends stay thin: they use the agent and the services, and word errors in their own way."""

import ast
import re
from pathlib import Path

import pytest

from skein_core.cures import Cure, for_dialogue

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


@pytest.mark.parametrize("cure", Cure)
def test_every_cure_has_a_wording_with_no_flag_and_no_command(cure):
    shown = for_dialogue(f"It failed. {cure.naming('groq')}.")
    assert shown == f"It failed. {cure.value[1]}."
    assert not re.search(r"--\w|skein ", shown.replace("/attempts N --", "/attempts N "))


def test_a_flag_that_somebody_else_names_is_left_alone():
    quoted = "It cannot run: serve: unknown option --base-url, try --model or --provider"
    assert for_dialogue(quoted) == quoted
