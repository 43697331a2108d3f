"""Paths and code in what the model writes are shown as they were written."""

import pytest

from skein_runtime import call
from skein_tui.entries import Entry, markdown
from tests.tui.seat import scripted

CODE = [
    "pkg/__init__.py and __main__",
    "_private_ or __slots__",
    "*.py and *.js, test_* and *_test.go",
    "src/**/*.py and lib/**/*.js",
    "**/node_modules/** and **/*.min.*",
    "def f(*args, **kwargs) and g(*rest, **more)",
    "a*b*c and 2**3**4 and a * b * c",
    "count(*) and sum(*), '*' and '*'",
    "*ptr = a*b",
    r"C:\dir\_x\*.txt and \\server\share",
    r"^\d+\.\d+\[x\]$",
    "handlers[name](event) and app/[id](x)",
    "<std::string> and <me@example.org> and Vec<T> &amp;",
]


def segments(text):
    return [row[1:] for row in Entry(None, text, markdown).rows(100)]


def drawn(text):
    return ["".join(segment.text for segment in row).strip() for row in segments(text)]


@pytest.mark.parametrize("code", CODE)
@pytest.mark.parametrize(
    "place", ["{}", "- [ ] 1. {}", "1. {}", "# {}", "> {}", "| a |\n|---|\n| {} |"]
)
def test_no_character_of_code_is_lost(code, place):
    assert code in drawn(place.format(code))[-1]


@pytest.mark.parametrize(
    ("text", "style", "marked"),
    [
        ("a **bold** word", "bold", "bold"),
        ("**Note:** it", "bold", "Note:"),
        ("(**__init__.py**)", "bold", "__init__.py"),
        ("**`a*b`** is", "bold", "a*b"),
        ("**/help** or", "bold", "/help"),
        ("**src/** holds", "bold", "src/"),
        ("**.env**.", "bold", ".env"),
        ("这是**重点**内容", "bold", "重点"),
        ("it is *not so.* No", "italic", "not so."),
        ("***both***", "italic", "both"),
        ("**a *b***", "italic", "b"),
    ],
)
def test_emphasis_around_words_still_works(text, style, marked):
    (row,) = segments(text)
    assert "".join(s.text for s in row if s.style and getattr(s.style, style)) == marked


def test_lines_addresses_and_cells_stay_whole():
    assert drawn("```src/a.py\nx\n```") == ["src/a.py", "x"]
    assert drawn("```c++\nx\n```") == ["x"]
    assert drawn("src/a.py\nsrc/b.py") == ["src/a.py", "src/b.py"]
    assert drawn(r"[it](src/é.py) is \_\_init\_\_.py") == ["it (src/é.py) is __init__.py"]
    *_, code, more, escaped = drawn(
        "| a | b |\n|---|---|\n| `int | None` | one |\n| x | ls | wc |\n| `p \\| q` | |"
    )
    assert (code.split("  ")[0], code.split()[-1]) == ("int | None", "one")
    assert (more.endswith("ls | wc"), escaped) == (True, "p | q")


@pytest.mark.anyio
async def test_a_plan_shows_its_paths_and_checks_as_they_are(workspace):
    detail = "Match *.py, not *.pyc\n```python\n# why\nif a:\n    b()"
    item = {"title": "Add pkg/__init__.py", "detail": detail, "check": "ls `pwd`"}
    steps = [call("submit_plan", items=[item])]
    async with scripted(workspace, *steps, op="plan", message="go", size=(80, 40)) as seat:
        await seat.sees("1. Add pkg/__init__.py", "Match *.py, not *.pyc", "Check: ls `pwd`")
        assert seat.where("b()")[0] - 4 == seat.where("if a:")[0] == seat.where("# why")[0]
