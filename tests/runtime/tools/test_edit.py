import os
import resource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skein_runtime.tools import file_change, saving
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.tool import Refusal
from tests.runtime.tools.file_tools import KEY, MASK, Unit, put


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\n", "b", "B", b"a\r\nB\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nb2", b"a\r\nb\nb2\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\nD\n", b"A\r\nB\nC\nD\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "x\na\nb\nc\n", b"x\r\na\r\nb\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\n", "b\n", b"b\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xef\xbb\xbfa\ncaf\xe9 b", "a\n", "é\n", b"\xef\xbb\xbf\xc3\xa9\ncaf\xe9 b"),
        ("Gro\u0308ße 1".encode(), "Größe 1", "Größe 2", "Gro\u0308ße 2".encode()),
        (b"a\rb\r\r\n", "a", r"\1", b"\\1\rb\r\r\n"),
    ],
)
def test_every_other_byte_survives(workspace, before, old, new, after):
    put(workspace, {"f": before})
    unit = Unit(workspace)
    use = unit.run(EDIT, path="f", old=old, new=new).file
    assert (workspace / "f").read_bytes() == after
    assert [unit.context.blobs.get(name) for name in (use.before, use.digest)] == [before, after]


@settings(max_examples=30)
@given(*[st.text("ab\n", min_size=least, max_size=5) for least in (1, 0, 1)])
def test_a_crlf_file_is_edited_like_its_lf_twin(workspace, old, new, between):
    text = f"{old}{between}\n{old}"
    put(workspace, {"f": text.replace("\n", "\r\n")})
    if old != new:
        Unit(workspace).run(EDIT, path="f", old=old, new=new, all=True)
    assert (workspace / "f").read_bytes().decode() == text.replace(old, new).replace("\n", "\r\n")


def test_the_result_shows_the_changed_lines_and_a_diff(workspace):
    put(workspace, {"f": "1\n2\n3\n4\n5\n"})
    result = Unit(workspace).run(EDIT, path="f", old="5", new="five")
    assert result.text == "Edited f.\n2\t2\n3\t3\n4\t4\n5\tfive"
    assert result.diff == "--- a/f\n+++ b/f\n@@ -2,4 +2,4 @@\n 2\n 3\n 4\n-5\n+five\n"


def test_a_change_all_over_a_large_file_gives_a_bounded_result(workspace):
    put(workspace, {"f": "".join(f"old {n}\nsame\n" for n in range(5000))})
    result = Unit(workspace).run(EDIT, path="f", old="old", new="new", all=True)
    assert (workspace / "f").read_text().count("new") == 5000
    assert len(result.text) < 1000 and len(result.diff) < 10_000 and "more lines" in result.diff


@pytest.mark.parametrize(
    ("old", "words"),
    [
        ("total", "2\t\ttotal = price * 2\n3\t\treturn total"),
        ("00", "more than once"),
        ("def f():\n    total = price * 2", r"Line 2 is '\ttotal = price * 2', but `old` has '  "),
        ("total = prize * 2", "2\t\ttotal = price * 2"),
        ("caf\ufffd", "not UTF-8"),
        ("zzzzzz", "Nothing is close"),
        ("", "empty"),
        ("x", "the same"),
    ],
)
def test_without_a_unique_match_nothing_changes_and_the_message_says_why(workspace, old, words):
    content = b"def f():\n\ttotal = price * 2\n\treturn total\n1000\ncaf\xe9\n"
    put(workspace, {"f": content})
    assert words in Unit(workspace).refusal(EDIT, path="f", old=old, new="x")
    assert (workspace / "f").read_bytes() == content


def test_the_file_stays_the_same_file(workspace):
    put(workspace, {"f": "a long line\n"})
    path = workspace / "f"
    path.chmod(0o755)
    os.link(path, workspace / "hard")
    (workspace / "soft").symlink_to("f")
    inode = path.stat().st_ino
    assert Unit(workspace).run(EDIT, path="soft", old="a long", new="one").file.path == "f"
    assert (workspace / "hard").read_text() == "one line\n" and (workspace / "soft").is_symlink()
    assert (path.stat().st_ino, path.stat().st_mode & 0o777) == (inode, 0o755)


def test_a_read_only_file_is_refused(workspace):
    put(workspace, {"f": "a"})
    (workspace / "f").chmod(0o444)
    assert "read-only" in Unit(workspace).refusal(EDIT, path="f", old="a", new="b")


def test_a_write_that_runs_out_of_room_loses_nothing(workspace):
    put(workspace, {"f": "precious"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError):
            saving.replace(workspace / "f", b"precious", bytes(2_000_000))
        with pytest.raises(OSError):
            saving.create(workspace / "new", bytes(2_000_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"f": "precious"}


def test_what_the_user_saves_during_an_edit_is_not_overwritten(workspace):
    put(workspace, {"f": "theirs"})
    with pytest.raises(Refusal, match="changed"):
        file_change.save(
            [file_change.Change("f", "earlier", "ours", ("", ""))], Unit(workspace).context, [""]
        )
    assert (workspace / "f").read_text() == "theirs"


def test_a_mask_stands_for_the_key_that_the_file_holds_and_no_other(workspace):
    put(workspace, {"f": f"key={KEY}\n", "other": "a\n", "doc": f"shows as {MASK}\n"})
    unit = Unit(workspace)
    unit.run(EDIT, path="f", old=f"key={MASK}", new=f"token={MASK}")
    assert (workspace / "f").read_text() == f"token={KEY}\n"
    assert MASK in unit.refusal(EDIT, path="other", old="a", new=MASK)
    unit.run(EDIT, path="doc", old=f"as {MASK}", new=f"like {MASK}")
    assert (workspace / "doc").read_text() == f"shows like {MASK}\n"


def test_editing_a_secret_file_shows_none_of_its_other_content(workspace):
    put(workspace, {".env": "PASSWORD=hunter2\nDEBUG=0\n"})
    unit = Unit(workspace)
    question = unit.judge(EDIT, path=".env", old="DEBUG=0", new="DEBUG=1")
    near = unit.refusal(EDIT, path=".env", old="PASSWORD=hunter3", new="x")
    twice = unit.refusal(EDIT, path=".env", old="=", new="x")
    result = unit.run(EDIT, path=".env", old="DEBUG=0", new="DEBUG=1")
    assert "+DEBUG=1" in question.diff
    assert "hunter2" not in f"{question}{near}{twice}{result}"


def test_the_question_shows_the_change_before_it_is_made(workspace):
    put(workspace.parent, {"outside": "a\n"})
    unit = Unit(workspace)
    assert unit.judge(EDIT, path="../outside", old="a", new="b").diff.endswith("-a\n+b\n")
    assert (workspace.parent / "outside").read_text() == "a\n"
    use = unit.run(EDIT, path="../outside", old="a", new="b").file
    assert use.path == str(workspace.parent / "outside")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content"),
    [("a.py", 'a = "\\d"\nb = 1\n'), ("a.JSON", '{\n"b": 1}'), ("a.toml", "a = 0\nb = 1\n")],
)
def test_a_file_that_no_longer_parses_is_reported_with_the_line(workspace, name, content):
    put(workspace, {name: "\ufeff" + content})
    unit = Unit(workspace)
    assert "not valid" not in unit.run(EDIT, path=name, old="1", new="2").text
    broken = unit.run(EDIT, path=name, old="2", new="2 3").text
    assert "not valid" in broken and "line 2" in broken and "before" not in broken
    assert "before either" in unit.run(EDIT, path=name, old="3", new="4").text


def test_an_edit_deep_in_a_long_line_shows_the_place(workspace):
    put(workspace, {"min.js": f"{'a;' * 80_000}left(old)right{';b' * 80_000}old"})
    unit = Unit(workspace)
    assert "left(old)right" in unit.refusal(EDIT, path="min.js", old="old", new="new")
    result = unit.run(EDIT, path="min.js", old="(old)", new="(new)")
    assert "left(new)right" in result.text and "left(old)right" in result.diff
