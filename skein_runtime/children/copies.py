"""What an attempt starts from, and what it leaves: its copy of the journal, and of the files."""

import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal import codec, reading
from skein_core.journal.codec import journal_path
from skein_core.rules.checks import is_by_product
from skein_runtime.disk import make_private_folder, remove_tree
from skein_runtime.errors import SkeinError
from skein_runtime.history.checkpoints import differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell import overlays, repository
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.sandbox import own_folders
from skein_runtime.store.blobs import digest
from skein_runtime.store.sessions import COPY

GIT_WORK = ".git (a commit, branch, tag or stash)"


def places(root: Path) -> list[Path]:
    """The folders that an attempt gets a copy of. git writes beyond the workspace, too."""

    def can_be_covered(place: Path) -> bool:
        holds_our_own = any(own.is_relative_to(place) for own in own_folders())
        return not (holds_our_own or overlays.mounted_in(place))

    if not can_be_covered(root):
        raise SkeinError(
            "Skein's own settings or data lie in the workspace. "
            "Set SKEIN_CONFIG_DIR and SKEIN_DATA_DIR to folders outside it."
        )
    found = repository.around(root)
    wanted = {root, *filter(can_be_covered, (found.top, found.shared) if found else ())}
    return sorted(place for place in wanted if wanted.isdisjoint(place.parents))


def refuse_other_owners(root: Path, paths: Iterable[str]) -> None:
    """A user namespace knows one user and one group, so a copy cannot change other files."""
    own = os.geteuid(), os.getegid()
    for path in paths if own[0] else ():
        with suppress(FileNotFoundError, NotADirectoryError):
            about = os.lstat(root / path)
            if (about.st_uid, about.st_gid) != own and os.access(root / path, os.W_OK):
                raise SkeinError(
                    f"A copy could not change {journal_path(path)}, which belongs to another user "
                    "or to a group that is not your primary one. Make the files yours with "
                    f"`chown -R {own[0]}:{own[1]} {shlex.quote(str(root))}`."
                )


def folder(session: Path) -> Path:
    """Holds all that the attempt has written, for as long as it may go on."""
    return session / COPY


def of(session: Path, place: Path) -> Overlay:
    return Overlay((place,), folder(session) / digest(os.fsencode(place))[:8])


def begin(session: Path, parent: Path, conversation: Sequence[e.Record]) -> None:
    """Give an attempt the conversation so far, unless it has begun and still has its files."""
    if folder(session).exists():
        return
    remove_tree(session)
    make_private_folder(session.parent)
    make_private_folder(session)
    header = conversation[0]
    assert isinstance(header, e.SessionStarted)
    header = e.SessionStarted(session.name, header.root, forked_from=header.session)
    records = replace(header, seq=1, at=datetime.now(UTC)), *conversation[1:]
    for unit, own in groupby(records, lambda record: record.unit):
        with (session / reading.file_name(unit)).open("ab") as file:
            file.writelines(map(codec.encode, own))
    if (parent / "blobs").is_dir():
        shutil.copytree(parent / "blobs", session / "blobs", copy_function=os.link)
    make_private_folder(folder(session))


async def with_its_files(
    attempt: e.Attempt, session: Path, places: list[Path], snapshots: Snapshots
) -> e.Attempt:
    """The copy shows the workspace through it, so what the user saved meanwhile is sorted out."""
    if len(attempt.commits) < 2:
        return replace(attempt, commits=(), fingerprints=())
    root = snapshots.root
    written = _written(session, places, root)
    old, new = [await snapshots.files(await snapshots.load(each)) for each in attempt.commits]

    def is_its_own(path: str) -> bool:
        deleted_with_its_folder = path not in new and os.path.lexists(root / path)
        return os.path.lexists(written / path) or deleted_with_its_folder

    differing = {path for path in differences(old, new) if not path.endswith("/")}
    paths = {p for p in differing if is_its_own(p) and (p in old or not is_by_product(p))}
    counts = os.fsdecode(
        await snapshots.git("diff-tree", "-r", "-z", "--numstat", *attempt.fingerprints)
    )
    rows = (row.split("\t", 2) for row in counts.split("\0")[:-1])
    # A binary file has dashes for counts, and counts as two lines.
    lines = sum(int(n.replace("-", "1")) for *both, path in rows if path in paths for n in both)
    held = set(map(journal_path, old.keys() | new.keys()))
    left_out = [p for p in attempt.left_out if p not in held and os.path.lexists(written / p)]
    if await run_sync(_moved_a_branch, session, places, root):
        left_out.append(GIT_WORK)
    changed = tuple(sorted(map(journal_path, paths)))
    return replace(attempt, changed=changed, lines=lines, left_out=tuple(left_out))


def _written(session: Path, places: list[Path], path: Path) -> Path:
    """Where the attempt's changes to `path` are kept."""
    place = next(filter(path.is_relative_to, places))
    return of(session, place).written / path.relative_to(place)


def _moved_a_branch(session: Path, places: list[Path], root: Path) -> bool:
    """Or a tag, the stash or HEAD."""
    found = repository.around(root)
    for git in {found.own, found.shared} if found else ():
        if any(map(git.is_relative_to, places)):
            written = _written(session, places, git)
            refs = written / "HEAD", written / "packed-refs", *written.glob("refs/**/*")
            if any(ref.exists() and not ref.is_dir() for ref in refs):
                return True
    return False
