"""Diffs in the panes."""

import pytest

from skein_runtime import call
from skein_tui.entries import Entry, diff
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio
FIX = call("edit", path="calc.py", old="a - b", new="a + b")


def working(workspace, *steps, size=(160, 45), **settings):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    steps = call("read", path="calc.py"), *steps
    return scripted(workspace, *steps, op="revision", message="go", size=size, yes=True, **settings)


def drawn(text, width=40):
    return Entry(None, text, diff).rows(width)


def test_a_diff_has_line_numbers_signs_and_highlighted_code():
    rows = drawn('--- a/x.py\n+++ b/x.py\n@@ -9,2 +9,2 @@\n def f():\n--- gone\n+  return "s"\n')
    assert ["".join(s.text for s in row).rstrip() for row in rows] == [
        "   9   def f():",
        "  10 - -- gone",
        '  10 +   return "s"',
    ]
    colours = {s.text: s.style.color.name for row in rows for s in row if s.style and s.style.color}
    wanted = {"def": "magenta", "-- gone": "red", "+": "green", "s": "cyan"}
    assert wanted.items() <= colours.items()


@pytest.mark.parametrize("name", ["x.py", "x.md", "x.json", "Makefile", "x.yaml", "x.unknown"])
def test_a_line_that_wraps_loses_no_character(name):
    line = "\ufeffa  =  '日本 [b]語'   # " * 6 + "end"
    rows = drawn(f"--- a/{name}\n+++ b/{name}\n@@ -0,0 +1 @@\n+{line}\n", 20)
    assert "".join("".join(s.text for s in row)[6:] for row in rows) == line


def test_a_line_wraps_between_words():
    line = "total = first_number + second.number_of(everything_else)"
    rows = drawn(f"--- a/x.py\n+++ b/x.py\n@@ -0,0 +1 @@\n+{line}\n", 30)
    assert ["".join(s.text for s in row)[6:] for row in rows] == [
        "total = first_number + ",
        "second.number_of(",
        "everything_else)",
    ]


@pytest.mark.parametrize(
    ("name", "hunk", "keywords"),
    [
        ("x.py", '    Or not.\n    """\n    return a', ["return"]),
        ("x.py", '    if it is not."""\n    return a', ["return"]),
        ("x.py", '    """\n    Words for it.\n    """\n    return a', ["return"]),
        ("x.py", "    The first item, if there is one\n    and it is not empty.", []),
        ("x.py", 'def f():\n    """\n    Or not.', ["def"]),
        ("x.py", 'a = f"""\nif not\n"""\nreturn a', ["return"]),
        ("x.py", 'return a\n\n"""If not."""', ["return"]),
        ("x.py", "match a:\n    case b: pass  # plain words", ["match", "case", "pass"]),
        ("x.js", " * null if this is new\n */\nreturn a", ["return"]),
    ],
)
def test_a_hunk_that_starts_in_a_docstring_has_only_its_code_highlighted(name, hunk, keywords):
    lines = hunk.split("\n")
    head = f"--- a/{name}\n+++ b/{name}\n@@ -5,{len(lines)} +5,{len(lines)} @@\n"
    rows = drawn(head + "".join(f" {line}\n" for line in lines), 80)
    coloured = [s for row in rows for s in row if s.style and s.style.color]
    assert [s.text for s in coloured if s.style.color.name == "magenta"] == keywords


async def test_an_edit_is_unfolded_and_a_long_one_up_to_a_point(workspace):
    long = call("write", path="long.txt", content="".join(f"row {n}.\n" for n in range(1, 101)))
    async with working(workspace, FIX, long, "Done.", size=(160, 70)) as seat:
        await seat.sees("2 -     return a - b", "2 +     return a + b", "row 24.", "76 more lines")
        assert "row 25." not in seat.screen
        await seat.press("ctrl+o")
        await seat.sees("row 100.")


async def test_an_approval_shows_the_changed_lines_on_a_small_terminal(workspace):
    (workspace / "calc.py").write_text("\n" * 9 + "def add(a, b):\n    return a - b\n")
    steps = call("read", path="calc.py"), FIX
    async with scripted(workspace, *steps, op="revision", size=(80, 24)) as seat:
        seat.type("/mode ask-edits\n")
        await seat.sees("The mode is")
        seat.type("go\n")
        await seat.sees("Allow edit?", "11 +     return a + b", "Refuse", "window")
