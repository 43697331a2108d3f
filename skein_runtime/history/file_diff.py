"""One file's change, for people to read: hunks, or a note in brackets on why there are none."""

import stat
import subprocess
from collections.abc import Iterator

import anyio

from skein_runtime.history.mover import NO_MODE
from skein_runtime.history.session_diff import Changes, FileChange
from skein_runtime.shell.git import diff_contents
from skein_runtime.shell.output import visible
from skein_runtime.store.secrets import Secrets

MAX_BYTES = 2**20  # of a file
MAX_LINE = 2_000  # characters
DIFF_SECONDS = 10


async def diff_of(changes: Changes, file: FileChange, secrets: Secrets) -> str:
    if file.withheld:
        return f"[Not shown: {file.withheld}.]\n"
    sides = file.before, file.after
    sizes = [await changes.size(version) for version in sides if version]
    size = " → ".join(f"{size:,}" for size in sizes) + " bytes"
    if max(sizes) > MAX_BYTES:
        return f"[Not shown: a huge file, {size}.]\n"
    old, new = await changes.contents(sides)
    if b"\0" in old or b"\0" in new:
        return f"[Not shown: a binary file, {size}.]\n"
    try:
        hunks = await anyio.to_thread.run_sync(_hunks, old, new, secrets, abandon_on_cancel=True)
    except subprocess.TimeoutExpired:
        return f"[Not shown: too many changes, {size}.]\n"
    return "".join(_notes(file, empty=not hunks)) + hunks


def _hunks(old: bytes, new: bytes, secrets: Secrets) -> str:
    text = diff_contents(old, new, timeout=DIFF_SECONDS).stdout.decode(errors="backslashreplace")
    if all(side.count(b"\n") == side.count(b"\r\n") for side in (old, new)):
        text = text.replace("\r\n", "\n")  # they are spelled out only where they differ
    return "".join(f"{_shown(row)}\n" for row in secrets.mask(text).split("\n")[4:-1])


def _shown(row: str) -> str:
    if row.startswith("@@"):  # git adds a line of the file, cut where it might halve a key
        return row.partition(" @@")[0] + " @@"
    if len(row) > MAX_LINE:
        row = f"{row[:MAX_LINE]} [{len(row) - MAX_LINE:,} more characters]"
    return row if row.isascii() and row.isprintable() else visible(row)


def _notes(file: FileChange, empty: bool) -> Iterator[str]:
    """What hunks cannot show."""
    old, new = (version.mode if version else NO_MODE for version in (file.before, file.after))
    if NO_MODE not in (old, new) and old != new:
        yield f"[The mode changed from {old:o} to {new:o}.]\n"
    elif stat.S_ISLNK(old) or stat.S_ISLNK(new):
        yield "[A symbolic link.]\n"
    elif empty:
        yield "[An empty file.]\n"
