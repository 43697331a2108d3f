import os

import pytest

from skein_core.events import FileUse
from skein_runtime.store.blobs import digest
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.read import READ
from skein_runtime.tools.write import WRITE
from tests.runtime.tools.file_tools import KEY, MASK, Unit, put


def test_a_new_file_gets_its_folders_and_can_be_written_again(workspace):
    unit = Unit(workspace)
    result = unit.run(WRITE, path="a/b/c.py", content="def (\n")
    mode, *folders = ((workspace / path).stat().st_mode for path in ("a/b/c.py", "a/b", "a"))
    written = FileUse("a/b/c.py", digest(b"def (\n"), True, mode=mode, new_folders=tuple(folders))
    assert result.file == written
    assert "not valid Python" in result.text
    unit.run(WRITE, path="a/b/c.py", content="")
    assert (workspace / "a/b/c.py").read_bytes() == b""


def test_an_overwrite_needs_a_read_which_an_edit_does_not_replace(workspace):
    put(workspace, {"f": "a\nb\n"})
    unit = Unit(workspace)
    unit.run(EDIT, path="f", old="a", new="A")
    assert "not read" in unit.refusal(WRITE, path="f", content="x")
    unit.run(READ, path=str(workspace / "f"))
    unit.run(EDIT, path="f", old="b", new="B")
    unit.run(WRITE, path="f", content="x")
    assert (workspace / "f").read_text() == "x"


LINES = "".join(f"line {number}\n" for number in range(1, 1001))


def test_an_overwrite_needs_every_line_read_in_pages_of_any_order(workspace):
    put(workspace, {"f": LINES})
    unit = Unit(workspace)
    for offset, limit, unread in [(1000, None, 1), (1, 400, 401), (402, 598, 401)]:
        unit.run(READ, path="f", offset=offset, limit=limit)
        assert f"offset={unread}," in unit.refusal(WRITE, path="f", content="x")
    assert (workspace / "f").read_text() == LINES
    unit.run(READ, path="f", offset=401, limit=1)
    unit.run(WRITE, path="f", content="x")
    assert (workspace / "f").read_text() == "x"


def test_the_models_own_edits_between_pages_keep_what_it_has_read(workspace):
    put(workspace, {"f": LINES})
    unit = Unit(workspace)
    unit.run(READ, path="f", limit=300)
    unit.run(READ, path="f", offset=601)
    unit.run(EDIT, path="f", old="line 10\n", new="one\ntwo\nthree\n")
    unit.run(EDIT, path="f", old="line 999\nline 1000\n", new="")
    unit.run(READ, path="f", offset=303, limit=299)
    assert "offset=602," in unit.refusal(WRITE, path="f", content="x")
    unit.run(READ, path="f", offset=602, limit=1)
    unit.run(WRITE, path="f", content="x")


def test_pages_of_different_contents_do_not_add_up(workspace):
    put(workspace, {"f": LINES})
    unit = Unit(workspace)
    unit.run(READ, path="f", limit=500)
    put(workspace, {"f": LINES.replace("line 1\n", "theirs\n")})
    unit.run(READ, path="f", offset=501)
    assert "offset=1," in unit.refusal(WRITE, path="f", content="x")


def test_a_line_that_was_cut_is_not_read_and_an_empty_file_needs_no_reading(workspace):
    put(workspace, {"wide": "a\n" + "x" * 20_000, "empty": ""})
    unit = Unit(workspace)
    unit.run(READ, path="wide")
    unit.run(READ, path="wide", offset=2)
    assert "line 2 is too long" in unit.refusal(WRITE, path="wide", content="x")
    assert "empty" in unit.refusal(EDIT, path="empty", old="a", new="b")
    unit.run(WRITE, path="empty", content="x")


def test_a_change_by_somebody_else_is_shown_and_not_overwritten_even_after_an_edit(workspace):
    put(workspace, {"f": "a\n"})
    unit = Unit(workspace)
    unit.run(READ, path="f")
    put(workspace, {"f": "a\ntheirs\n"})
    assert "+theirs" in unit.refusal(WRITE, path="f", content="x")
    unit.run(EDIT, path="f", old="a", new="A")
    assert "+theirs" in unit.refusal(WRITE, path="f", content="x")
    assert (workspace / "f").read_text() == "A\ntheirs\n"


def test_what_changed_in_a_secret_file_is_not_shown(workspace):
    unit = Unit(workspace)
    unit.run(WRITE, path=".env", content="PASSWORD=\n")
    put(workspace, {".env": "PASSWORD=hunter2\n"})
    message = unit.refusal(WRITE, path=".env", content="x")
    assert "changed" in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        ("\ufeffa\r\nb\r\n", "x\ny\r\n", "\ufeffx\r\ny\r\n"),
        ("a\nb\nc\r\n", "x\n", "x\n"),
        ("a\r\n\nb\r\n\r\nc\n", "a\n\nB\n\nc\n", "a\r\n\nB\r\n\r\nc\n"),
        (f"key={KEY}\n", f"token={MASK}\n", f"token={KEY}\n"),
    ],
)
def test_an_overwrite_keeps_what_the_model_could_not_see(workspace, before, content, after):
    put(workspace, {"f": before})
    unit = Unit(workspace)
    unit.run(READ, path="f")
    unit.run(WRITE, path="f", content=content)
    assert (workspace / "f").read_bytes() == after.encode()


def test_a_stand_in_never_reaches_the_disk(workspace):
    put(workspace, {"f": b"caf\xe9\n"})
    unit = Unit(workspace)
    unit.run(READ, path="f")
    assert "not UTF-8" in unit.refusal(WRITE, path="f", content="caf\ufffd!\n")
    assert MASK in unit.refusal(WRITE, path="new", content=MASK)


def test_a_unit_that_may_not_edit_writes_only_files_of_its_own(workspace):
    put(workspace, {"f": "a"})
    unit = Unit(workspace, may_edit=False)
    unit.run(READ, path="f")
    assert "only make new files" in unit.refusal(WRITE, path="f", content="x")
    unit.run(WRITE, path="notes", content="1")
    unit.run(WRITE, path="notes", content="2")
    assert (workspace / "notes").read_text() == "2"


def test_only_files_are_written(workspace):
    os.mkfifo(workspace / "pipe")
    for path, words in [("pipe", "pipe"), (".", "folder"), ("new/", "folder")]:
        assert words in Unit(workspace).refusal(WRITE, path=path, content="x")
