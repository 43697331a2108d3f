"""`@path` in a message attaches that file."""

import os
import re

from skein_core.events import Attachment, Warned
from skein_runtime.store.blobs import Blobs
from skein_runtime.tools.read import load_image
from skein_runtime.tools.tool import Refusal
from skein_runtime.workspace import Workspace

MAX_TEXT = 30_000  # bytes; the model reads a longer file in pages
MAX_FILES = 20
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')


def mentioned(
    text: str, workspace: Workspace, blobs: Blobs
) -> tuple[tuple[Attachment, ...], list[Warned]]:
    """The attachments, and why any file was left out. An `@word` that is no file is just a word."""
    attached: list[Attachment] = []
    warnings = []
    names = (quoted or bare.rstrip(".,;:!?)") for quoted, bare in _MENTION.findall(text))
    for name in dict.fromkeys(names):
        path = workspace.root / os.path.expanduser(name)
        if not os.path.isfile(path):
            continue
        try:
            if len(attached) == MAX_FILES:
                raise Refusal(f"A message takes at most {MAX_FILES} files.")
            if image := load_image(path, blobs):
                attached.append(Attachment(name, image=image))
                continue
            # A request may be pasted from anywhere, so a mention is no approval.
            if question := workspace.permissions.for_file("read", path, writes=False):
                raise Refusal(f"{question.reason}. The model can ask to read it.")
            if path.stat().st_size > MAX_TEXT:
                raise Refusal(f"It is over {MAX_TEXT:,} bytes. The model can read it in pages.")
            content = path.read_text(encoding="utf-8-sig", errors="replace")
            if "\0" in content:
                raise Refusal("It is neither UTF-8 text nor an image.")
            attached.append(Attachment(name, content))
        except (Refusal, OSError) as why:
            warnings.append(Warned(f"{name} is not attached. {why}"))
    return tuple(attached), warnings
