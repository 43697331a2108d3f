"""Notebooks are read and changed as cells. nbformat writes them, and judges what comes back."""

import json

import nbformat
import pytest
from nbformat import v4

from skein_runtime import call
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.patch import APPLY_PATCH
from skein_runtime.tools.read import READ
from skein_runtime.tools.write import WRITE
from tests.runtime.project.runs import Run, hook
from tests.runtime.tools.file_tools import KEY, Unit, put

PLOT = v4.new_output("display_data", {"image/png": "QUJD" * 10_000, "text/plain": "<Figure>"})
LOG = v4.new_output("stream", text="".join(f"epoch {n}\n" for n in range(500)) + KEY)


def notebook():
    plots = [v4.new_code_cell(f'plot("é", {n})\nshow()', outputs=[PLOT]) for n in range(8)]
    training = v4.new_code_cell("# %% cell 1: code\ntrain()\n", outputs=[LOG])
    return v4.new_notebook(cells=[v4.new_markdown_cell("# Title"), *plots, training])


def as_jupyter(book):
    return nbformat.writes(book) + "\n"


STYLES = {
    "jupyter": as_jupyter,
    "windows": lambda book: "\ufeff" + as_jupyter(book).replace("\n", "\r\n"),
    "escaped": lambda book: json.dumps(json.loads(as_jupyter(book)), indent=2),
    "one line, whole sources": lambda book: json.dumps(book, ensure_ascii=False),
}


def test_one_read_shows_every_cell_and_short_outputs(workspace):
    put(workspace, {"n.ipynb": as_jupyter(notebook())})
    text = Unit(workspace).run(READ, path="n.ipynb").text
    assert text.startswith(
        '1\t# %%% cell 1: markdown\n2\t# Title\n3\t# %%% cell 2: code\n4\tplot("é'
    )
    assert text.count("| [image/png is left out]\n| <Figure>") == 8 and len(text) < 1_500
    assert "| epoch 4\n| [491 lines]\n| epoch 496" in text and KEY not in text


@pytest.mark.parametrize("style", STYLES)
def test_an_edit_changes_one_source_and_no_other_byte(workspace, style):
    book = notebook()
    put(workspace, {"n.ipynb": STYLES[style](book)})
    result = Unit(workspace).run(
        EDIT, path="n.ipynb", old="3)\nshow()", new='3)\nsave("a")\nshow()'
    )
    book.cells[4].source = 'plot("é", 3)\nsave("a")\nshow()'
    assert (workspace / "n.ipynb").read_bytes() == STYLES[style](book).encode()
    assert '14\tsave("a")' in result.text


def test_a_patch_adds_and_removes_cells(workspace):
    book = notebook()
    put(workspace, {"n.ipynb": as_jupyter(book)})
    rows = '-# %%% cell 2: code\n-plot("é", 0)\n-show()\n+# %%% cell: code\n+x = 1\n+y = 2'
    body = f"*** Begin Patch\n*** Update File: n.ipynb\n{rows}\n*** End Patch"
    Unit(workspace).run(APPLY_PATCH, input=body)
    saved = (workspace / "n.ipynb").read_text()
    nbformat.validate(changed := nbformat.reads(saved, 4))
    book.cells[1] = v4.new_code_cell("x = 1\ny = 2", id=changed.cells[1].id)
    assert saved == as_jupyter(book)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        (EDIT, {"old": "epoch 7", "new": "x"}, "not in the file"),
        (EDIT, {"old": "cell 1: markdown", "new": "cell one"}, "heading is wrong"),
        (EDIT, {"old": "cell 1: markdown", "new": "cell 1: prose"}, "code, markdown or raw"),
        (WRITE, {"content": "# %% cell 1: code"}, "would lose the notebook's outputs"),
    ],
)
def test_what_would_spoil_it_is_refused(workspace, tool, arguments, words):
    put(workspace, {"n.ipynb": (saved := as_jupyter(notebook()))})
    (unit := Unit(workspace)).run(READ, path="n.ipynb")
    assert words in unit.refusal(tool, path="n.ipynb", **arguments)
    assert (workspace / "n.ipynb").read_text() == saved


def test_outputs_stay_with_their_code_when_cells_are_renumbered(workspace):
    put(workspace, {"n.ipynb": as_jupyter(book := notebook())})
    new = "cell 2: code\nfirst()\n# %%% cell 3: code\n"
    Unit(workspace).run(EDIT, path="n.ipynb", old="cell 2: code\n", new=new)
    cells = nbformat.read(workspace / "n.ipynb", 4).cells
    assert (cells[1].source, cells[1].outputs, cells[2:]) == ("first()", [], book.cells[1:])


def test_a_hook_for_notebook_edits_guards_them(workspace):
    put(workspace, {"n.ipynb": as_jupyter(notebook()), "a.py": "Title"})
    hook(workspace, "PreToolUse", "grep -q notebook_path && exit 2", "NotebookEdit")
    edits = (call("edit", path=path, old="Title", new="x") for path in ("n.ipynb", "a.py"))
    assert Run(workspace, *edits).statuses == ["refused", "ok"]


def test_a_broken_notebook_is_text_and_can_be_repaired(workspace):
    put(workspace, {"n.ipynb": "<<<<<<< HEAD\n" + (saved := as_jupyter(notebook()))})
    Unit(workspace).run(EDIT, path="n.ipynb", old="<<<<<<< HEAD\n", new="")
    assert (workspace / "n.ipynb").read_text() == saved


def test_a_mention_attaches_the_cells(workspace):
    put(workspace, {"n.ipynb": as_jupyter(notebook())})
    told = Run(workspace, request="Explain @n.ipynb").told
    assert "train()" in told and "QUJD" not in told
