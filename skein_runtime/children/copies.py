"""What an attempt starts from: its copy of the journal, and of the files."""

import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal import codec, reading
from skein_core.journal.codec import journal_path
from skein_runtime.disk import make_private_folder, remove_tree
from skein_runtime.errors import SkeinError
from skein_runtime.shell import overlays, repository
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.sandbox import own_folders
from skein_runtime.store.blobs import digest
from skein_runtime.store.sessions import COPY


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


def tidy(session: Path) -> None:
    """An overlay's work folder lacks the rights that `du`, `cp` and `rm` need."""
    for work in folder(session).glob("*-work"):
        remove_tree(work)
