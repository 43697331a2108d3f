"""Finding sessions in the data folder."""

import fcntl
import glob
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import frozen

from skein_core import events as e
from skein_core.analysis.session import Session
from skein_core.analysis.session import load as load_path
from skein_core.clips import one_line
from skein_core.headlines import Ending
from skein_core.journal import reading
from skein_core.journal.codec import journal_path
from skein_runtime.config.folders import data_dir
from skein_runtime.disk import remove_tree
from skein_runtime.errors import SkeinError

CHILDREN = "children"  # in a session's folder, with a folder for each child
COPY = "copy"  # in an attempt's folder: what it has written, for as long as it may go on
SPARE = "spare"  # in a session's folder: copies of ignored files, while its sandbox is in use
SHORTEST_PREFIX = 4  # characters of an id, for a command that changes files


@frozen
class Overview:
    id: str
    root: str
    written: datetime
    outcome: str  # the latest headline, or "paused", "unfinished" or "unreadable"
    title: str

    def __str__(self) -> str:
        return f"{self.id}  {self.written:%Y-%m-%d %H:%M}  {self.outcome:11}  {self.title}"


def overview(folder: Path) -> Overview:
    """Reads only the session agent's journal and the latest unit's."""
    written = datetime.fromtimestamp(_last_written(folder) / 1e9)
    root, files = str(workspace_of(folder) or "?"), reading.journal_files(folder)
    try:
        records = [
            record for file in {files[0], files[-1]} for record in reading.read_journal(file)
        ]
    except reading.JournalError as error:
        return Overview(folder.name, root, written, "unreadable", str(error))
    records.sort(key=lambda record: record.seq)
    first = next((record.text for record in records if isinstance(record, e.UserSaid)), "")
    title = _name_in(records) or first
    starts_or_ends = e.UnitEnded | e.UserSaid | e.UnitOpened | e.Resumed
    last = next((r for r in reversed(records) if isinstance(r, starts_or_ends)), None)
    outcome = "unfinished"
    if isinstance(last, e.UnitEnded):
        own = (r for r in reversed(records) if r.unit == last.unit and r.seq < last.seq)
        latest = next((r for r in own if isinstance(r, e.Judged | e.UserSaid)), None)
        outcome = Ending(last.outcome, latest if isinstance(latest, e.Judged) else None).headline
    ends = [record for record in records if isinstance(record, e.UnitEnded) and record.unit]
    if ends and ends[-1].resumable and isinstance(last, e.UnitEnded) and not last.unit:
        outcome = "paused"  # the latest outcome is only that of an answer beside it
    return Overview(folder.name, root, written, outcome, one_line(title, 60))


def new_folder() -> Path:
    return data_dir() / "sessions" / os.urandom(5).hex()


def folders(root: Path | None = None) -> list[Path]:
    """The sessions in which something was said, the most recently written first."""
    found = (file.parent for file in (data_dir() / "sessions").glob(f"*/{reading.SESSION_FILE}"))
    wanted = (folder for folder in found if root is None or workspace_of(folder) == root)
    return sorted(filter(_has_content, wanted), key=_last_written, reverse=True)


def find(name: str | Path) -> Path:
    """A session by its id, `last`, a path (also of one file), or a unique name or prefix."""
    text = str(name).strip()
    if text.lower() == "last":
        for folder in _nearest() or folders():
            return folder
        raise SkeinError("There is no session yet. Start one with `skein` or `skein run`.")
    path = Path(os.path.expanduser(text)).absolute()
    is_journal = bool(text) and _is_journal(path)
    if is_journal and "/" in text:
        return path
    starting = _ids_starting_with(text)
    if whole := [folder for folder in starting if folder.name == text.lower()]:
        return whole[0]
    # A word may be a name, the start of an id and a path at once. No reading wins over another.
    meanings = {folder: f"the id {folder.name} starts with it" for folder in starting}
    meanings |= {folder: f"{folder.name} has that name" for folder in _named(text)}
    if is_journal and not any(map(path.samefile, meanings)):
        meanings[path] = f"./{text} is a path to one"
    if len(meanings) > 1:
        listed = "; ".join([*reversed(meanings.values())][:5])
        raise SkeinError(f"{text!r} fits several sessions: {listed}. Give the whole id.")
    if meanings:
        return next(iter(meanings))
    if text and os.path.exists(path):  # opening it will say why it is no session
        return path
    raise SkeinError(f"There is no session {text!r}. `skein sessions` lists them.")


def load(session: str | Path) -> Session:
    """As `skein_core.load`, but also by a session's id, a unique prefix or `last`."""
    return load_path(find(session))


def folder_of(name: str | Path) -> Path:
    """Like `find`, but only a session's folder will do, since it is to be written to."""
    path = find(name)
    folder = path if path.is_dir() else path.parent
    if not (folder / reading.SESSION_FILE).exists():
        raise SkeinError(f"{path} is not a session's folder. `skein fork` makes one of a journal.")
    if parent := parent_of(folder):
        raise SkeinError(
            f"{folder.name} is a child of session {parent.name}, so it can only be read. "
            f"`skein fork {folder.name}` makes a session of it; --into DIR adds an attempt's files."
        )
    return folder


def to_change(name: str | Path) -> Path:
    """Like `folder_of`, for a command that changes files, which must not hit a session by chance.

    So `last` is never another project's, and the 2 of `skein undo 2` is not the start of an id.
    """
    text = str(name).strip().lower()
    if text == "last" and not _nearest() and folders():
        raise SkeinError(
            f"There is no session in {Path.cwd()} or a folder above it. "
            "Name one: `skein sessions` lists them."
        )
    folder = folder_of(name)
    is_prefix = folder.name.startswith(text) and _name_of(folder).lower() != text
    if is_prefix and len(text) < min(SHORTEST_PREFIX, len(folder.name)):
        unit = (
            f" For task {text} of the last session, give --unit {text}." if text.isdecimal() else ""
        )
        raise SkeinError(
            f"{text!r} is only the start of the id {folder.name}, a session in "
            f"{workspace_of(folder)}. Give at least {SHORTEST_PREFIX} characters of an id.{unit}"
        )
    return folder


def parent_of(folder: Path) -> Path | None:
    """Of a child's folder."""
    above = folder.parent.parent
    is_child = folder.parent.name == CHILDREN and (above / reading.SESSION_FILE).exists()
    return above if is_child else None


def children(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.glob(f"{CHILDREN}/*/{reading.SESSION_FILE}"))


def remove_copies(folder: Path) -> None:
    """Of the session's attempts, once none of them can go on."""
    for copy in folder.glob(f"{CHILDREN}/*/{COPY}"):
        remove_tree(copy)


def overlapping(
    root: Path, wanted: Callable[[str], bool] = lambda _: True
) -> Iterator[tuple[Path, Path]]:
    """Each session whose workspace is `root`, lies in it or holds it, with that workspace.

    `wanted` is asked first, with the session's folder, to spare reading most headers.
    """
    ours = Path(journal_path(str(root)))
    for name in glob.iglob(f"{glob.escape(str(data_dir()))}/sessions/*"):
        theirs = workspace_of(Path(name)) if wanted(name) else None
        if theirs and (theirs.is_relative_to(ours) or ours.is_relative_to(theirs)):
            yield Path(name), theirs


def is_open(folder: str | Path) -> bool:
    """Whether a Skein, this one included, holds the session's lock."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)  # shared with others who only ask
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def last_in(root: Path) -> Path:
    for folder in folders(root):
        return folder
    raise SkeinError(f"There is no session to continue in {root}. `skein sessions` lists others.")


def workspace_of(folder: Path) -> Path | None:
    """None where the header cannot be read: opening the session then says why."""
    try:
        with (folder / reading.SESSION_FILE).open("rb") as file:
            header = reading.record_in(file.readline())
    except OSError:
        return None
    return Path(header.root) if isinstance(header, e.SessionStarted) else None


def _is_journal(path: Path) -> bool:
    """Whether `path` is a session's folder, or a file that starts with a record."""
    if not os.path.isfile(path):
        return os.path.exists(path / reading.SESSION_FILE)
    with suppress(OSError), path.open("rb") as file:
        return reading.record_in(file.readline(2**20)) is not None
    return False


def _ids_starting_with(text: str) -> list[Path]:
    """The folders of sessions and of their children."""
    patterns = (f"{text.lower()}*", f"*/{CHILDREN}/{text.lower()}*") if text.isalnum() else ()
    return sorted(found for each in patterns for found in (data_dir() / "sessions").glob(each))


def _named(text: str) -> list[Path]:
    return [folder for folder in folders() if text and _name_of(folder).lower() == text.lower()]


def _name_of(folder: Path) -> str:
    """Decodes only the lines that may hold a name, since a search asks this of every session."""
    with suppress(OSError), (folder / reading.SESSION_FILE).open("rb") as file:
        return _name_in(
            [r for line in file if b'"configured"' in line and (r := reading.record_in(line))]
        )
    return ""


def _name_in(records: list[e.Record]) -> str:
    return next((r.name for r in reversed(records) if isinstance(r, e.Configured)), "")


def _nearest() -> list[Path]:
    """The sessions of the current folder, or else of the nearest one above it that has any."""
    here = Path(journal_path(str(Path.cwd())))
    roots = {folder: root for folder in folders() if (root := workspace_of(folder))}
    nearest = next((each for each in (here, *here.parents) if each in roots.values()), None)
    return [folder for folder, root in roots.items() if root == nearest]


def _last_written(folder: Path) -> int:
    return max((file.stat().st_mtime_ns for file in folder.glob("*.jsonl")), default=0)


def _has_content(folder: Path) -> bool:
    """Whether it holds more than a header: an editor opens sessions that it never uses."""
    with (folder / reading.SESSION_FILE).open("rb") as file:
        return bool(file.readline() and file.read(1))
