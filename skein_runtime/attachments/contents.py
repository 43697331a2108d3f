"""What a mention attaches: an image, a file or some of its lines, or the names in a folder."""

import codecs
import difflib
import io
import os
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from skein_core.analysis.text import counted
from skein_core.clips import listing
from skein_core.events import Attachment, Warned
from skein_runtime.attachments.mentions import Mention, mentions
from skein_runtime.errors import SkeinError
from skein_runtime.permissions.deny import Denials
from skein_runtime.permissions.paths import SECRET
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools import files
from skein_runtime.tools.notebooks import text_of
from skein_runtime.tools.read import load_image, stored_image
from skein_runtime.tools.tool import Refusal
from skein_runtime.workspace import Workspace

MAX_MESSAGE = 2_000_000  # characters of a message, and of text that a frontend attaches
MAX_TEXT = 30_000  # bytes; of more, the start is attached
MAX_FILES = 20
MAX_NAMES = 500  # listed of one folder
MAX_REASONS = 10  # a pasted log can hold any number of words with an @
MAX_SKIPPED = 20_000_000  # bytes before a range, since the screen waits while they are read
MORE_LINES = "[The attachment ends here. `read` gives more, with offset={line}.]"
MORE_NAMES = "[{count:,} more names follow, which `list` shows.]"
EMPTY_FOLDER = "[The folder is empty.]"


def mentioned(
    text: str, workspace: Workspace, blobs: Blobs, from_file: str = ""
) -> tuple[tuple[Attachment, ...], list[Warned]]:
    """The attachments, and why any path was left out or cut short.

    `from_file` is the text of a custom command, which the user called but did not type.
    """
    attached: list[Attachment] = []
    warnings: list[str] = []
    unexplained = []
    typed = mentions(text, workspace.root)
    for mention in dict.fromkeys([*typed, *mentions(from_file, workspace.root)]):
        name = files.quoted(mention.name)
        try:
            if len(attached) == MAX_FILES:
                raise Refusal(f"A message takes at most {MAX_FILES} files.")
            explains = len(warnings) < MAX_REASONS
            attachment, shortfall = _load(mention, workspace, blobs, explains, mention in typed)
            attached.append(attachment)
            if shortfall:
                warnings.append(f"{name} is attached in part. {shortfall}")
        except (Refusal, OSError) as why:
            if len(warnings) < MAX_REASONS:
                reason = f"{why.strerror}." if isinstance(why, OSError) else why
                warnings.append(f"{name} is not attached. {reason}")
            else:
                unexplained.append(name)
    if unexplained:
        warnings.append(f"Also not attached: {listing(tuple(unexplained))}")
    return tuple(attached), list(map(Warned, warnings))


def given_by_a_frontend(
    name: str, content: str | bytes, path: str | Path | None, workspace: Workspace, blobs: Blobs
) -> Attachment:
    """Raises `SkeinError`."""
    try:
        if path is not None:
            _refuse_if_guarded(workspace.root / path, workspace)
        if isinstance(content, bytes):
            return Attachment(name, image=stored_image(name, content, blobs))
        if len(content) > MAX_MESSAGE:
            raise Refusal(f"It is over {MAX_MESSAGE:,} characters. Attach a part.")
    except Refusal as why:
        raise SkeinError(f"{name} cannot be attached. {why}") from None
    return Attachment(name, content)


def _refuse_if_guarded(path: Path, workspace: Workspace) -> None:
    if rule := workspace.permissions.denials.against("read", path):
        raise Refusal(f"The rule `{rule.text}` denies it.")
    question = workspace.permissions.for_file("read", path, writes=False)
    if question and question.reason.endswith(SECRET):
        raise Refusal(f"{question.reason}. The model can ask to read it.")


def _load(
    mention: Mention, workspace: Workspace, blobs: Blobs, suggests: bool, is_typed: bool
) -> tuple[Attachment, str]:
    """The attachment and, if it is less than was asked for, what it lacks."""
    path = mention.path(workspace.root)
    if not os.path.exists(path):
        if os.path.islink(path):
            raise Refusal("It is a link that leads nowhere.")
        near = _near(mention, path) if suggests else ""
        raise Refusal(f"There is no such file or folder.{near}")
    tool, denials = "list" if path.is_dir() else "read", workspace.permissions.denials
    if rule := denials.against(tool, path):
        raise Refusal(f"The rule `{rule.text}` denies it.")
    # A request may be pasted from anywhere, so a mention is no approval, except a typed image's.
    question = workspace.permissions.for_file(tool, path, writes=False)
    if (is_typed or not question) and (image := load_image(path, blobs)):
        return Attachment(mention.name, image=image), ""
    if question:
        raise Refusal(f"{question.reason}. The model can ask to read it.")
    if path.is_dir():
        return _folder(mention, path, denials)
    if not path.is_file():
        raise Refusal("It is a pipe, socket or device, not a file.")
    with path.open("rb") as file:
        if files.is_notebook(path):
            content = files.decode(file.read(files.MAX_NOTEBOOK_BYTES))
            cells = io.BytesIO(files.encode(text_of(path, content)))
            return _text(mention, cells, workspace.secrets)
        return _text(mention, file, workspace.secrets)


def _near(mention: Mention, path: Path) -> str:
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.R_OK):
        return ""
    with os.scandir(path.parent) as entries:
        names = {entry.name.lower(): entry.name for entry in islice(entries, files.MAX_NEIGHBOURS)}
    for near in difflib.get_close_matches(path.name.lower(), names, n=1, cutoff=0.75):
        return f" Did you mean {files.quoted(str(Path(mention.name).parent / names[near]))}?"
    return ""


def _folder(mention: Mention, path: Path, denials: Denials) -> tuple[Attachment, str]:
    if mention.first is not None:
        raise Refusal("It is a folder, which has no lines.")
    with os.scandir(path) as entries:
        shown = (entry for entry in entries if not denials.against("list", Path(entry)))
        names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in shown)
    rows, shortfall = [files.quoted(name) for name in names[:MAX_NAMES]], ""
    if len(names) > MAX_NAMES:
        rows.append(MORE_NAMES.format(count=len(names) - MAX_NAMES))
        shortfall = f"Of its {len(names):,} names, the model gets the first {MAX_NAMES}."
    text = "\n".join(rows) or EMPTY_FOLDER
    return Attachment(f"{mention.name.rstrip('/')}/", text), shortfall


def _text(mention: Mention, file: BinaryIO, secrets: Secrets) -> tuple[Attachment, str]:
    first, last = 1 if mention.first is None else mention.first, mention.last
    if first < 1 or (last is not None and last < first):
        raise Refusal("Lines count from 1, and a range goes upwards, as in :56-103.")
    is_binary = b"\0" in file.read(files.SNIFFED_BYTES)
    file.seek(0)
    before = 0 if is_binary else _skip_lines(file, first - 1)
    wanted = None if last is None else last - first + 1
    lines = io.BytesIO(file.read(MAX_TEXT + 1)).readlines()[:wanted]
    if is_binary or any(b"\0" in line for line in lines):
        raise Refusal("It is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image.")
    if wanted and not lines:
        raise Refusal(f"It has only {counted(before, 'line')}.")
    is_cut = sum(map(len, lines)) > MAX_TEXT
    is_one_long_line = is_cut and len(lines) == 1
    if is_cut and not is_one_long_line:
        lines.pop()
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    text = decoder.decode(b"".join(lines), final=not is_cut)
    if not (wanted or is_cut):
        return Attachment(mention.name, text), ""
    if is_cut:  # half of a key would get past the masking that comes later
        text = secrets.split(text)[0]
    end = first + len(lines) - 1
    span = f"{first}-{end}" if end > first else str(first)
    if wanted:
        rows = enumerate(text.removesuffix("\n").split("\n"), first)
        text = "".join(files.numbered(number, row.rstrip("\r")) + "\n" for number, row in rows)
    if not is_cut:
        return Attachment(f"{mention.name}:{span}", text), ""
    part = f"the start of line {first}" if is_one_long_line else f"up to line {end:,}"
    text += "\n" * is_one_long_line + MORE_LINES.format(line=end + (not is_one_long_line))
    shortfall = f"The model gets {MAX_TEXT:,} bytes, {part}, and can read the rest."
    return Attachment(f"{mention.name}:{span}", text), shortfall


def _skip_lines(file: BinaryIO, count: int) -> int:
    """Moves past `count` lines of any length, and returns how many there were."""
    start = io.BytesIO(file.read(MAX_SKIPPED if count else 0))
    passed = sum(1 for _ in islice(start, count))
    if file.seek(start.tell()) == MAX_SKIPPED:
        raise Refusal(f"Those lines lie past {MAX_SKIPPED:,} bytes. The model can read them.")
    return passed
