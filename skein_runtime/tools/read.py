"""`read`: a page of numbered lines, also of a notebook's cells, or an image."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from anyio import from_thread, to_thread
from attrs import frozen

from skein_core.arguments import about
from skein_core.events import ApprovalAsked, FileUse, Image, Observed
from skein_runtime.store import secret_values
from skein_runtime.store.blobs import Blobs, digest
from skein_runtime.tools import files
from skein_runtime.tools.notebooks import HOW_TO_EDIT, Notebook
from skein_runtime.tools.tool import Context, Refusal, typed_tool

MAX_IMAGE_BYTES = 5_000_000
MAX_KEPT_BYTES = 256_000  # of a file that is kept, so that `write` can show what changed since
_MORE = "[More follows: go on with offset="
CHUNK_BYTES = 1 << 18
NOTES_ROOM = 400  # characters of a page left for its id and its notes

_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


@frozen
class Read:
    path: str
    offset: int = about("First line, from 1", 1)
    limit: int | None = about("Number of lines", None)


def image_type(content: bytes) -> str | None:
    return next((kind for kind, mark in _IMAGE_SIGNATURES.items() if re.match(mark, content)), None)


def load_image(path: Path, blobs: Blobs) -> Image | None:
    """Stores an image; None for anything else. Raises `Refusal` for one that is too large."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(12)
        if not image_type(head):
            return None
        return stored_image(files.quoted(path.name), head + file.read(MAX_IMAGE_BYTES), blobs)


def stored_image(name: str, content: bytes, blobs: Blobs) -> Image:
    if not (kind := image_type(content)):
        raise Refusal("Of files that are no text, only PNG, JPEG, GIF or WebP images can be shown.")
    if len(content) > MAX_IMAGE_BYTES:
        raise Refusal(f"The image {name} is over {MAX_IMAGE_BYTES:,} bytes. Make a smaller copy.")
    return Image(name, kind, blobs.put(content))


def _read(call: Read, context: Context) -> Observed:
    # 0 passes, as some models fill it in for an argument that they mean to leave out.
    if call.offset < 0 or (call.limit or 0) < 0:
        raise Refusal("`offset` and `limit` count from 1. For a file's end, use `tail` in `bash`.")
    path = files.locate(call.path, context)
    if image := load_image(path, context.blobs):
        return Observed(f"The image {image.name}.", image=image)
    with files.open_text(path, context.root) as file:
        content = file.read(files.most_bytes(path) + 1)
        if len(content) > files.most_bytes(path):
            file.seek(0)
            return Observed(_page(file, call, context))
    context.secrets.found(secret_values.in_text(files.decode(content)))  # a page may show a part
    if notebook := Notebook.parse(path, files.decode(content)):
        cells, outputs = io.BytesIO(files.encode(notebook.text)), notebook.outputs(context.secrets)
        page = _page(cells, call, context, outputs)
        return Observed(f"{page}\n{HOW_TO_EDIT.format(notebook.marker)}")
    page = _page(io.BytesIO(content), call, context)
    if len(content) <= MAX_KEPT_BYTES and not files.is_secret(call.path, context):
        text = files.decode(content)
        if context.secrets.mask(text) == text:
            context.blobs.put(content)
    name, partly = files.relative(path, context.root), f"\n{_MORE}" in page
    return Observed(page, file=FileUse(name, digest(content), partly=partly))


def _page(file: BinaryIO, call: Read, context: Context, more: Mapping[int, list[str]] = {}) -> str:
    """`more` has rows that follow the line of each number."""
    first = max(call.offset, 1)
    total = _skip_lines(file, first - 1)
    room = width = max(context.limit - NOTES_ROOM, files.LINE_WIDTH)
    rows: list[str] = []
    notes: list[str] = []
    stray_bytes = False
    while raw := file.readline(4 * width + 4):  # a character takes up to four bytes
        number = first + len(rows)
        row = files.numbered(number, files.shown(files.decode(raw), context.secrets, width))
        is_cut = len(raw) > width and row.endswith(files.CUT)
        row = "\n".join([row, *more.get(number, ())])
        room -= len(row) + 1
        if rows and (room < 0 or len(rows) == call.limit):
            notes.append(f"{_MORE}{number}.]")
            break
        rows.append(row)
        stray_bytes |= "\ufffd" in row and "\ufffd".encode() not in raw
        if is_cut:
            notes.append(files.rest_of_line(number))
        if not raw.endswith(b"\n"):
            _skip_lines(file, 1)
    if not rows and total:
        raise Refusal(f"The file ends at line {total}. Give a lower `offset`.")
    if any("\r" in row for row in rows):
        notes.append("[A CR with no LF after it is here, and does not count as a line ending.]")
    if stray_bytes:
        notes.append("[Bytes that are not UTF-8 show as \ufffd.]")
    return "\n".join(rows + notes) or "[The file is empty.]"


def _skip_lines(file: BinaryIO, count: int) -> int:
    """Moves past `count` lines of any length, and returns how many there were."""
    passed, unfinished = 0, False
    while passed < count and (chunk := file.read(CHUNK_BYTES)):
        from_thread.check_cancelled()
        found = chunk.count(b"\n")
        if passed + found >= count:
            file.seek(-len(chunk.split(b"\n", count - passed)[-1]), io.SEEK_CUR)
            return count
        passed, unfinished = passed + found, not chunk.endswith(b"\n")
    return passed + unfinished


def _judge(call: Read, context: Context) -> ApprovalAsked | None:
    return context.permissions.for_file("read", files.named(call.path, context), writes=False)


READ = typed_tool(
    "read",
    "Read a text file as numbered lines, a page at a time, or look at an image.",
    "reading",
    Read,
    lambda call, context: to_thread.run_sync(_read, call, context, abandon_on_cancel=True),
    _judge,
)
