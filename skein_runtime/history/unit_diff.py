"""The diff that a checkpoint records: bounded, and with no secret or denied file in it."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_runtime.history.scan import lineage
from skein_runtime.history.snapshots import Snapshot, Snapshots

MAX_DIFF_CHARACTERS = 60_000
MAX_DIFF_FILES = 150
Withholds = Callable[[str], bool]  # by the name of a file


async def between(
    snapshots: Snapshots,
    first: str,
    now: Snapshot,
    names: set[str],
    records: Sequence[e.Record],
    withholds: Withholds,
) -> str:
    if not names:
        return ""
    then = await snapshots.load(first)
    compare = ("-c", "core.bigFileThreshold=1m", "--literal-pathspecs", "diff-tree", "-r")
    output = await snapshots.git(*compare, "-z", first, now.commit)
    fields = os.fsdecode(output).split("\0")
    blobs = {
        p: set(a.split()[2:4]) - {"0" * 40} for a, p in zip(fields[::2], fields[1::2], strict=False)
    }
    secret = {blob for path in blobs if withholds(path) for blob in blobs[path]}
    paths = [p for p in blobs if journal_path(p) in names and then.covers(p) and now.covers(p)]
    # Hide the folders over a secret too: to git, a folder's name means all that it holds.
    hidden = {part for path in blobs if blobs[path] & secret for part in lineage(path)}
    shown = [path for path in paths if path not in hidden][:MAX_DIFF_FILES]
    parts = []
    if shown:
        patch = await snapshots.git(*compare, "-pM", first, now.commit, "--", *shown)
        parts = re.split(r"(?<=\n)(?=diff --git )", patch.decode(errors="backslashreplace"))
    parts += [_placeholder(journal_path(path)) for path in sorted(set(paths) - set(shown))]
    outside = {name for name in names if not (then.covers(name) and now.covers(name))}
    return _fit_diffs(parts + _edit_diffs(records, outside, withholds))


def of_edits(records: Sequence[e.Record], names: Iterable[str], withholds: Withholds) -> str:
    return _fit_diffs(_edit_diffs(records, names, withholds))


def _placeholder(name: str) -> str:
    return f"{name}: changed, not shown\n"


def _edit_diffs(
    records: Sequence[e.Record], names: Iterable[str], withholds: Withholds
) -> list[str]:
    """For files that no checkpoint holds: the diffs that `edit` and `write` showed."""
    diffs = dict.fromkeys(sorted(names), "")
    for record in records:
        if isinstance(record, e.Observed) and record.file and record.diff:
            name = journal_path(record.file.path)
            if name in diffs and not withholds(name):
                diffs[name] += record.diff.removesuffix("\n") + "\n"
    return [diff or _placeholder(name) for name, diff in diffs.items()]


def _fit_diffs(parts: list[str]) -> str:
    """Give each file's diff an equal share of the room, and what a short one leaves to the rest."""
    more = len(parts) - 2 * MAX_DIFF_FILES
    parts, room = parts[: 2 * MAX_DIFF_FILES], MAX_DIFF_CHARACTERS
    for done, index in enumerate(sorted(range(len(parts)), key=lambda i: len(parts[i]))):
        part, share = parts[index], room // (len(parts) - done)
        if len(part) > share:
            kept = part[: share - 40].rpartition("\n")[0]
            parts[index] = f"{kept}\n[{len(part) - len(kept):,} more characters]\n"
        room -= len(parts[index])
    return "".join(parts) + (f"[{more:,} more files]\n" if more > 0 else "")
