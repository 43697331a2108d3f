"""Running git for Skein's own purposes, untouched by the user's settings and variables."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import anyio

from skein_runtime.shell.line_diff import unified_diff
from skein_runtime.shell.processes import capture, own_environment


async def run_git(
    *arguments: str | Path,
    cwd: Path | None = None,
    feed: bytes = b"",
    variables: Mapping[str, str] = {},
) -> subprocess.CompletedProcess[bytes]:
    """`feed` is its standard input. The caller judges the exit code."""
    # A file and no pipe, which would break if git gave up before it had read everything.
    with tempfile.TemporaryFile() if feed else open(os.devnull, "r+b") as stdin:
        stdin.write(feed)
        stdin.seek(0)
        return await anyio.run_process(
            ["git", *arguments],
            stdin=stdin,
            check=False,
            cwd=cwd,
            env={**own_environment(), **variables},
            start_new_session=True,  # Ctrl-C is for Skein to handle
        )


def diff_contents(
    before: bytes, after: bytes, *options: str, timeout: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """A unified diff. git makes it, because difflib takes quadratic time on large files.

    Without git, the only option that counts is `--unified=0`.
    """
    if not shutil.which("git"):
        return _diff_without_git(before, after, 0 if "--unified=0" in options else 3, timeout)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "before").write_bytes(before)
        Path(folder, "after").write_bytes(after)
        command = ["git", "diff", "--no-index", "--text", *options, "before", "after"]
        return capture(command, own_environment(), timeout, Path(folder))


def _diff_without_git(
    before: bytes, after: bytes, context: int, timeout: float | None
) -> subprocess.CompletedProcess[bytes]:
    hunks = unified_diff(before, after, context)
    if hunks is None and timeout:
        raise subprocess.TimeoutExpired("diff", timeout)
    if hunks is None:
        return subprocess.CompletedProcess("diff", 2, b"", b"so many changes need git on PATH")
    header = b"diff --git a/before b/after\nindex\n--- a/before\n+++ b/after\n"
    return subprocess.CompletedProcess("diff", 1 if hunks else 0, hunks and header + hunks, b"")


def merge_contents(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """`ours` with the change from `base` to `theirs`. None where they conflict, or are binary."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"ours": ours, "base": base, "theirs": theirs}.items():
            Path(folder, name).write_bytes(content)
        command = ["git", "merge-file", "--stdout", "ours", "base", "theirs"]
        done = capture(command, own_environment(), None, Path(folder))
    return None if done.returncode else done.stdout
