import os
import re

import msgspec
import pytest

from skein_core.events import FileUse
from skein_runtime.store.blobs import digest
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.files import MAX_FILE_BYTES
from skein_runtime.tools.find import GREP, LIST
from skein_runtime.tools.read import MAX_IMAGE_BYTES, READ
from skein_runtime.tools.write import WRITE
from tests.runtime.tools.file_tools import KEY, Unit, put


def test_the_file_tools_cost_a_request_little():
    specs = [tool.spec for tool in (READ, LIST, GREP, EDIT, WRITE)]
    assert len(msgspec.json.encode(specs)) < 2300


@pytest.mark.parametrize("content", [b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb"])
def test_lines_are_numbered_however_the_file_was_saved(workspace, content):
    put(workspace, {"f": content})
    result = Unit(workspace).run(READ, path="./f")
    assert (result.text, result.file) == ("1\ta\n2\tb", FileUse("f", digest(content)))


def test_only_a_newline_ends_a_line(workspace):
    put(workspace, {"f": "a\x0cb\u2028c\nd\n"})
    assert Unit(workspace).run(READ, path="f", offset=2).text == "2\td"
    put(workspace, {"f": "a\rb\r"})
    assert Unit(workspace).run(READ, path="f").text.startswith("1\ta\rb\n[A CR with no LF")


def test_following_the_pages_gives_every_line_once(workspace):
    put(workspace, {"f": "".join(f"line {n} é\n" for n in range(1, 1001))})
    unit, rows, offset = Unit(workspace, limit=2000), [], 1
    while offset:
        text = unit.run(READ, path="f", offset=offset).text
        assert len(text) < 2000
        rows += [row for row in text.split("\n") if not row.startswith("[")]
        offset = (more := re.search(r"offset=(\d+)", text)) and more[1]
    assert rows == [f"{n}\tline {n} é" for n in range(1, 1001)]


def test_a_log_too_large_to_edit_can_be_read_far_in(workspace):
    put(workspace, {"log": b"123456789\n" * (MAX_FILE_BYTES // 10) + b"x\ny\nz"})
    unit = Unit(workspace)
    result = unit.run(READ, path="log", offset=1_000_001, limit=2)
    assert result.text == "1000001\tx\n1000002\ty\n[More follows: go on with offset=1000003.]"
    assert result.file is None
    assert "ends at line 1000003" in unit.refusal(READ, path="log", offset=2_000_000)
    assert "10,000,000 bytes" in unit.refusal(EDIT, path="log", old="x", new="y")


def test_a_huge_line_is_cut_and_never_through_a_key(workspace):
    unit = Unit(workspace)
    for padding in ("", "12345678"):
        put(workspace, {"f": padding + KEY * 200_000 + "\nnext\n"})
        text = unit.context.secrets.mask(unit.run(READ, path="f").text)
        assert len(text) < 16_000 and "[line cut]" in text and "sk-" not in text
    assert unit.run(READ, path="f", offset=2).text == "2\tnext"


def test_what_is_not_a_text_file_is_named_for_what_it_is(workspace):
    put(workspace, {"bin": b"\x7fELF\0", "wide": "a".encode("utf-16"), "src/main.py": ""})
    os.mkfifo(workspace / "pipe")
    unit = Unit(workspace)
    for path, words in [
        ("bin", "binary"),
        ("wide", "UTF-16"),
        ("pipe", "pipe"),
        ("/dev/zero", "device"),
        ("src", "`list`"),
        ("src/Mian.py", "src/main.py"),
        ("srcs/main.py", "Near names: src."),
        ("a\0b", "NUL"),
    ]:
        assert words in unit.refusal(READ, path=path)
    assert "empty" in unit.run(READ, path="src/main.py").text


def test_stray_bytes_are_pointed_out(workspace):
    put(workspace, {"f": b"caf\xe9\n"})
    text = Unit(workspace).run(READ, path="f").text
    assert text.startswith("1\tcaf\ufffd\n") and "not UTF-8" in text


def test_an_image_is_known_by_its_content_and_stored(workspace):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
    put(workspace, {"shot.jpg": png, "big.png": png + bytes(MAX_IMAGE_BYTES)})
    unit = Unit(workspace)
    image = unit.run(READ, path="shot.jpg").image
    assert (image.media_type, unit.context.blobs.get(image.digest)) == ("image/png", png)
    assert "big.png is over 5,000,000" in unit.refusal(READ, path="big.png")


def test_reading_leaves_no_copy_of_a_secret(workspace):
    put(workspace, {".env": "PASSWORD=hunter2\n", "conf": KEY})
    unit = Unit(workspace)
    unit.run(READ, path=".env")
    unit.run(READ, path="conf")
    assert not unit.context.blobs.folder.exists()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (READ, {}),
        (LIST, {}),
        (GREP, {"pattern": "x"}),
        (EDIT, {"old": "absent", "new": "y"}),
        (WRITE, {"content": "y"}),
    ],
)
def test_every_tool_asks_before_it_leaves_the_workspace(workspace, tool, arguments):
    put(workspace.parent, {"outside": "private\n"})
    (workspace / "link").symlink_to("../outside")
    unit = Unit(workspace)
    for path in ("../outside", str(workspace.parent / "outside"), "link", "~/x"):
        assert "private" not in unit.judge(tool, path=path, **arguments).diff
    assert unit.judge(tool, path="inside", **arguments) is None
