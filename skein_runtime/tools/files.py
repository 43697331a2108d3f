"""What the file tools share: finding a file, opening it as text, and showing its lines."""

import codecs
import difflib
import json
import os
import stat
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from unicodedata import normalize

from skein_runtime.disk import real_path
from skein_runtime.store import secret_values
from skein_runtime.store.secret_files import is_secret_file
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools.tool import Context, Refusal

MAX_FILE_BYTES = 10_000_000  # of a file that a tool changes
MAX_NOTEBOOK_BYTES = 100_000_000
SNIFFED_BYTES = 8192  # a NUL among the first of these makes a file binary, much as for git
LINE_WIDTH = 300  # characters of a line in an excerpt
MAX_NEIGHBOURS = 2000  # names compared with one that does not exist
CUT = " [line cut]"
MARGIN = 8_000  # characters around an excerpt that are searched for secrets


def named(path: str, context: Context) -> Path:
    """The absolute path as the model gave it, with its links still in it."""
    if "\0" in path:
        raise Refusal("A path cannot hold a NUL character.")
    return context.root / os.path.expanduser(path)


def locate(path: str, context: Context) -> Path:
    """Without links, and in the workspace with each name spelled as the file system has it."""
    place, root = real_path(named(path, context)), context.root
    return spelled(root, place.relative_to(root)) if place.is_relative_to(root) else place


def spelled(folder: Path, path: Path) -> Path:
    """`path` within `folder`, with each name as the file system has it."""
    for name in path.parts:
        folder /= _as_listed(folder, name)
    return folder


def _as_listed(folder: Path, name: str) -> str:
    """Where letter case or the form of accents is ignored, as on macOS, a file has many names."""
    with suppress(OSError):
        if os.path.lexists(folder / name) and name not in (names := os.listdir(folder)):
            plain = normalize("NFD", name).casefold()
            return next((n for n in names if normalize("NFD", n).casefold() == plain), name)
    return name


def is_secret(path: str, context: Context) -> bool:
    return is_secret_file(named(path, context)) or is_secret_file(locate(path, context))


def relative(path: Path, root: Path) -> str:
    """How records name a file: relative to the workspace, or absolute outside it."""
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def quoted(name: str) -> str:
    """A name that takes one line, whatever it holds."""
    return name if name.isprintable() else json.dumps(name)


def missing(path: Path, root: Path) -> Refusal:
    absent = path
    while not absent.parent.is_dir():
        absent = absent.parent
    names = [entry.name for entry in islice(absent.parent.iterdir(), MAX_NEIGHBOURS)]
    by_lower = {name.lower(): name for name in names}
    near = difflib.get_close_matches(absent.name.lower(), by_lower)
    hints = ", ".join(quoted(relative(absent.with_name(by_lower[name]), root)) for name in near)
    advice = f"Near names: {hints}." if near else "Find it with `list`."
    return Refusal(f"{quoted(relative(path, root))} does not exist. {advice}")


def open_text(path: Path, root: Path) -> BinaryIO:
    """Refuses all but a regular file of text, and never waits on a pipe or a device."""
    name = quoted(relative(path, root))
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise missing(path, root) from None
    if stat.S_ISDIR(mode):
        raise Refusal(f"{name} is a folder. Use `list`.")
    if not stat.S_ISREG(mode):
        raise Refusal(f"{name} is a pipe, socket or device, not a file.")
    with path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Refusal(f"{name} is UTF-16 or UTF-32, not UTF-8. Use `iconv` in `bash`.")
    if b"\0" in head:
        size = path.stat().st_size
        raise Refusal(f"{name} is binary or UTF-16 ({size:,} bytes), not UTF-8 text. Use `bash`.")
    return path.open("rb")


def load(path: Path, root: Path) -> str:
    """The whole text of a file, from which `encode` gives back every byte."""
    with open_text(path, root) as file:
        content = file.read(most_bytes(path) + 1)
    check_size(len(content), most_bytes(path))
    return decode(content)


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def most_bytes(path: Path) -> int:
    return MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_FILE_BYTES


def check_size(size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        raise Refusal(f"The file tools change files of up to {most:,} bytes. Use `bash`.")


def decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def shown(line: str, secrets: Secrets, width: int = LINE_WIDTH) -> str:
    """A line without its ending or a BOM, with U+FFFD for stray bytes, and cut to `width`."""
    line = line.removesuffix("\n").removesuffix("\r")
    text = encode(line[:width]).decode("utf-8-sig", errors="replace")
    # Half of a key would get past the masking that comes later.
    return text if len(line) <= width else secrets.split(text)[0] + CUT


def shown_around(line: str, at: int, secrets: Secrets) -> str:
    """As `shown`, but a long line loses its start if the character `at` would not be seen."""
    if len(line) <= LINE_WIDTH or at < LINE_WIDTH * 2 // 3:
        return shown(line, secrets)
    start = at - LINE_WIDTH // 3
    before, after = line[max(0, start - MARGIN) : start], line[start : start + MARGIN]
    secrets.found(secret_values.in_text(before + after))
    half_a_key = secrets.split(before)[1]
    return f"{CUT.strip()} {shown(secrets.mask(half_a_key + after), secrets)}"


def note_on_cuts(rows: list[str], advice: str = "`read` shows the rest.") -> list[str]:
    """One note for all the rows that `shown` has cut, or none."""
    return [f"[Long lines are cut. {advice}]"] if any(CUT.strip() in row for row in rows) else []


def rest_of_line(number: int) -> str:
    """The note on a page whose line was too long for it."""
    return f"[For the rest of line {number}, use `cut -c` in `bash`.]"


def numbered(number: int, line: str) -> str:
    return f"{number}\t{line}"
