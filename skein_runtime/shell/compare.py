"""The diff and the merge of contents that are held in memory."""

import subprocess
import tempfile
from pathlib import Path

from skein_runtime.shell import git
from skein_runtime.shell.git import Git
from skein_runtime.shell.line_diff import unified_diff


def diff_contents(
    before: bytes, after: bytes, *options: str, timeout: float | None = None
) -> git.Finished:
    """A unified diff. git makes it, because difflib takes quadratic time on large files.

    Without git, the only option that counts is `--unified=0`.
    """
    if not git.is_installed():
        return _diff_without_git(before, after, 0 if "--unified=0" in options else 3, timeout)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "before").write_bytes(before)
        Path(folder, "after").write_bytes(after)
        command = ["diff", "--no-index", "--text", *options, "before", "after"]
        return Git(Path(folder)).run(*command, timeout=timeout)


def _diff_without_git(
    before: bytes, after: bytes, context: int, timeout: float | None
) -> git.Finished:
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
        command = ["merge-file", "--stdout", "ours", "base", "theirs"]
        done = Git(Path(folder)).run(*command)
    return None if done.returncode else done.stdout
