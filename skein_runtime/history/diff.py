"""A change set as text. git writes it, and it is then cut to suit a person, a model or a patch."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import anyio

from skein_core.events import Version
from skein_runtime.errors import SkeinError
from skein_runtime.history.change_set import ChangeSet, FileChange
from skein_runtime.history.git_store import GitStore, Objects
from skein_runtime.history.restore import NO_MODE
from skein_runtime.shell.output import visible
from skein_runtime.store.secrets import Secrets

MAX_BYTES = 2**20  # of a file that is shown
MAX_LINE = 2_000  # characters
SECONDS = 10  # for a diff that is shown
MODEL_CHARACTERS, MODEL_FILES = 60_000, 150

OUTSIDE = "it is outside the workspace"
BAD_NAME = "git takes no such name"  # `git apply` would refuse the whole patch for it
_BAD_NAME = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])")


async def as_patch(changes: ChangeSet) -> tuple[bytes, dict[str, list[str]]]:
    """A patch for `git apply`, and the names of the files that it lacks, by reason.

    A named unit's patch also has what was taken back since.
    """
    files, left_out = [], dict[str, list[str]]()
    for file in (file for file in changes.files if changes.unit or not file.taken_back):
        why = BAD_NAME if _BAD_NAME.search(file.path) else file.withheld
        if why := OUTSIDE if os.path.isabs(file.path) else why:
            left_out.setdefault(why, []).append(file.name)
        else:
            files.append(file)
    # In a repository, `git apply` takes paths from its top, and skips any other in silence.
    root = changes.contents.snapshots.root
    top = next((top for top in (root, *root.parents) if os.path.lexists(top / ".git")), root)
    return await _render(changes, files, root.relative_to(top), for_git=True), left_out


async def for_people(changes: ChangeSet, file: FileChange, secrets: Secrets) -> str:
    """One file's hunks, or a note in brackets on why there are none."""
    if file.withheld:
        return f"[Not shown: {file.withheld}.]\n"
    held = await changes.contents.sizes(sides := (file.before, file.after))
    sizes = [held.get(version.blob, 0) for version in sides if version]
    size = " → ".join(f"{size:,}" for size in sizes) + " bytes"
    if max(sizes) > MAX_BYTES:
        return f"[Not shown: a huge file, {size}.]\n"
    if (text := await _shown(changes, [file])) is None:
        return f"[Not shown: too many changes, {size}.]\n"
    if re.search("(?m)^Binary files ", text):
        return f"[Not shown: a binary file, {size}.]\n"
    # CRLF is spelled out only where the line ends differ. A last line may have none.
    if not re.search(r"(?m)^[ +-].*(?<!\r)\n(?!\\)", "\n".join([*_hunk_rows(text), ""])):
        text = text.replace("\r\n", "\n")
    rows = [*_hunk_rows(secrets.mask(text))]
    return "".join([*_notes(file, empty=not rows), *(f"{_visible(row)}\n" for row in rows)])


async def for_the_model(changes: ChangeSet) -> str:
    """Each file gets an equal share of the room, and what a short one leaves goes to the rest."""
    shown = [file for file in changes.files if not file.withheld][:MODEL_FILES]
    try:
        text = await _shown(changes, shown)
    except (SkeinError, OSError):  # as without git
        text = None
    parts = re.split(r"(?<=\n)(?=diff --git )", text) if text else []
    rest = set(changes.files).difference(shown if text is not None else ())
    parts += sorted(f"{file.name}: changed, not shown\n" for file in rest)
    more = len(parts) - 2 * MODEL_FILES
    parts, room = parts[: 2 * MODEL_FILES], MODEL_CHARACTERS
    for done, index in enumerate(sorted(range(len(parts)), key=lambda i: len(parts[i]))):
        part, share = parts[index], room // (len(parts) - done)
        if len(part) > share:
            kept = part[: share - 40].rpartition("\n")[0]
            parts[index] = f"{kept}\n[{len(part) - len(kept):,} more characters]\n"
        room -= len(parts[index])
    return "".join(parts) + (f"[{more:,} more files]\n" if more > 0 else "")


async def _shown(changes: ChangeSet, files: Sequence[FileChange]) -> str | None:
    """None if it takes too long."""
    with anyio.move_on_after(SECONDS):
        text = (await _render(changes, files, Path())).decode(errors="backslashreplace")
        # git adds a line of the file to each hunk's head, cut where it might halve a key.
        return re.sub(r"(?m)^(@@ .*? @@).*", r"\1", text)
    return None


async def _render(
    changes: ChangeSet, files: Sequence[FileChange], under: Path, for_git: bool = False
) -> bytes:
    """Two trees are made for git to compare, in a store that borrows the workspace's objects."""
    if not files:
        return b""
    objects, trees = Objects(), []
    sides = [side for file in files for side in (file.before, file.after)]
    for content in changes.contents.beside_the_store(sides).values():
        objects.add(content)
    for versions in (sides[::2], sides[1::2]):
        named = {
            tuple(map(os.fsencode, (under / file.path.lstrip("/")).parts)): _with_mode(file, side)
            for file, side in zip(files, versions, strict=True)
            if side
        }
        trees.append(_add_tree(objects, named))
    with tempfile.TemporaryDirectory(prefix="skein-") as scratch:
        (store := GitStore(Path(scratch))).set_up()
        (store.folder / "objects/info").mkdir()
        store.save(
            "objects/info/alternates", bytes(changes.contents.snapshots.store.folder / "objects")
        )
        await store.put(objects)
        options = ["diff-tree", "--binary"]
        if not for_git:
            options = ["-c", f"core.bigFileThreshold={MAX_BYTES}", "diff-tree"]
        return await store.git(*options, "-r", "--patch", "-M", *trees)


def _add_tree(objects: Objects, files: dict[tuple[bytes, ...], Version]) -> str:
    here = {path[0]: version for path, version in files.items() if len(path) == 1}
    below = groupby(sorted(path for path in files if len(path) > 1), key=lambda path: path[0])
    trees = {name: _add_tree(objects, {p[1:]: files[p] for p in paths}) for name, paths in below}
    return objects.add_tree(here, trees)


def _with_mode(file: FileChange, version: Version) -> Version:
    known = (each.mode for each in (version, file.before, file.after) if each)
    return Version(next((mode for mode in known if mode != NO_MODE), 0o100644), version.blob)


def _hunk_rows(text: str) -> Iterator[str]:
    """Without git's headers. A file that became a link has two."""
    for part in re.split(r"(?m)^diff --git ", text):
        if start := re.search("(?m)^@@", part):
            yield from part[start.start() :].split("\n")[:-1]


def _visible(row: str) -> str:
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
