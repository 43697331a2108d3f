"""A session's changes as a patch for `git apply`. git writes it, from two trees made for that."""

import os
import tempfile
from pathlib import Path

from skein_runtime.errors import SkeinError
from skein_runtime.history.mover import NO_MODE
from skein_runtime.history.session_diff import Changes, FileChange
from skein_runtime.shell.git import run_git

OUTSIDE = "it is outside the workspace"
BAD_NAME = "git takes no such name"  # like `git~1`, for which it would refuse the whole patch


async def patch(changes: Changes) -> tuple[bytes, dict[str, list[str]]]:
    """The patch, and the names of the files that it lacks, by reason.

    A named unit's patch also has what was taken back since.
    """
    files, left_out = [], dict[str, list[str]]()
    for file in (file for file in changes.files if changes.unit or not file.taken_back):
        if why := OUTSIDE if os.path.isabs(file.path) else file.withheld:
            left_out.setdefault(why, []).append(file.name)
        else:
            files.append(file)
    if not files:
        return b"", left_out
    with tempfile.TemporaryDirectory(prefix="skein-") as scratch:

        async def git(*arguments: str, feed: bytes = b"") -> bytes:
            done = await run_git("--git-dir", scratch, *arguments, cwd=Path(scratch), feed=feed)
            if done.returncode:
                raise SkeinError(" ".join(["git:", *done.stderr.decode(errors="replace").split()]))
            return done.stdout

        await git("init", "--bare", "--template=")
        objects = changes.snapshots.store / "objects"
        Path(scratch, "objects/info/alternates").write_bytes(bytes(objects))
        loose = {v for file in files for v in (file.before, file.after) if v and v.mode == NO_MODE}
        for content in await changes.contents([*loose]):
            await git("hash-object", "-w", "--stdin", feed=content)
        root, trees, held = changes.snapshots.root, [], set()
        top = _top(root)
        named = {os.fsencode((root / file.path).relative_to(top)): file for file in files}
        for side in (0, 1):
            rows = b"".join(_row(file, side, name) for name, file in named.items())
            await git("read-tree", "--empty")
            await git("update-index", "-z", "--index-info", feed=rows)
            held.update((await git("ls-files", "-z")).split(b"\0"))
            trees.append((await git("write-tree")).decode().strip())
        if refused := [file.name for name, file in named.items() if name not in held]:
            left_out[BAD_NAME] = refused
        return await git("diff-tree", "-r", "--patch", "--binary", "-M", *trees), left_out


def _top(root: Path) -> Path:
    """In a repository, `git apply` takes paths from its top, and skips any other in silence."""
    return next((top for top in (root, *root.parents) if os.path.lexists(top / ".git")), root)


def _row(file: FileChange, side: int, name: bytes) -> bytes:
    if not (version := (file.before, file.after)[side]):
        return b""
    # `edit` and `write` record no mode, and change none.
    known = (each.mode for each in (version, file.before, file.after) if each)
    mode = next((mode for mode in known if mode != NO_MODE), 0o100644)
    return f"{mode:o} {version.blob}\t".encode() + name + b"\0"
