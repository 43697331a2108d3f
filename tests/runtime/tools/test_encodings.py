import pytest

from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.read import READ
from skein_runtime.tools.write import APPEND, WRITE
from tests.runtime.tools.file_tools import Unit, put

LATIN_1 = "size\ncafé\n".encode("latin-1")
CHANGES = [
    (EDIT, {"old": "size", "new": "Größe"}),
    (WRITE, {"content": "Größe\n"}),
    (APPEND, {"content": "", "addition": "Größe\n"}),
]


@pytest.mark.parametrize(("tool", "arguments"), CHANGES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LATIN_1, "not UTF-8 (line 2 has the byte 0xE9)"),
        ("size\n".encode("utf-16"), "UTF-16"),
        ("size\n".encode("utf-16-be"), "UTF-16"),
        ("size\n".encode("utf-32"), "UTF-32"),
    ],
)
def test_utf8_is_never_mixed_into_another_encoding(workspace, tool, arguments, content, cause):
    put(workspace, {"f": content})
    unit = Unit(workspace)
    if content == LATIN_1:
        unit.run(READ, path="f")
    assert cause in unit.refusal(tool, path="f", **arguments)
    assert (workspace / "f").read_bytes() == content


def test_ascii_can_be_edited_in_such_a_file_and_a_letter_that_cannot_match_is_explained(workspace):
    put(workspace, {"f": LATIN_1})
    unit = Unit(workspace)
    assert "not UTF-8" in unit.refusal(EDIT, path="f", old="café", new="tea")
    unit.run(EDIT, path="f", old="size", new="height")
    assert (workspace / "f").read_bytes() == "height\ncafé\n".encode("latin-1")


@pytest.mark.parametrize(
    "head", ["#!/usr/bin/python\r\n# -*- coding: {} -*-\r\n", '<?xml version="1.0" encoding="{}"?>']
)
def test_an_encoding_that_the_file_declares_counts_while_it_is_all_ascii(workspace, head):
    put(workspace, {"old": head.format("cp1252") + "size", "new": head.format("UTF-8") + "size"})
    unit = Unit(workspace)
    assert "declares the encoding cp1252" in unit.refusal(EDIT, path="old", old="size", new="Größe")
    unit.run(EDIT, path="new", old="size", new="Größe")
    assert (workspace / "new").read_bytes().endswith("Größe".encode())
