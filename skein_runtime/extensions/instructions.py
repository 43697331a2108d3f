"""Finding the instructions of the user and of each folder: AGENTS.md, CLAUDE.md and rules."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attrs import frozen

from skein_core import events as e
from skein_core.clips import MAX_RESULT
from skein_core.journal.codec import journal_path
from skein_runtime.config.folders import config_dir, home
from skein_runtime.disk import read_text, real_path
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.extensions import front_matter, imports
from skein_runtime.extensions.instruction_text import InstructionFile, fitted, without_repeats
from skein_runtime.globs import for_search
from skein_runtime.permissions.deny import Denials
from skein_runtime.permissions.paths import in_git_folder
from skein_runtime.store.secret_files import is_secret_file

MAX_TEXT = 4 * MAX_RESULT  # characters after the base prompt: what the tape shows unclipped
MAX_SUBFOLDER_TEXT = 2 * MAX_RESULT  # the same, for a file that arrives with a result
MAX_HOPS = 5  # from a file of instructions to the last that `@path` brings in
MAX_FILE = 1_000_000  # characters
MAX_DEPTH = 4  # folders under one of rules, commands or skills
MAX_ENTRIES = 5000  # looked at under such a folder, since a link there may lead to a huge tree
Warn = Callable[[str], None]


def project_folders(root: Path) -> list[Path]:
    """From the repository's root down to the workspace. A home folder under git is no project."""
    upwards = [root, *(folder for folder in root.parents if folder != home())]
    top = next((n for n, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
    return upwards[top::-1]


def places(root: Path, names: Sequence[str]) -> Iterator[tuple[Path, Path | None, Path]]:
    """From the workspace up, then at home.

    Each comes with its repository, if it is in one, and with the project's folder as hooks know it.
    """
    folders = project_folders(root)
    bases = dict.fromkeys(reversed(folders), folders[0]) | {home(): None}
    for base, repository in bases.items():
        yield from ((base / name, repository, base if repository else folders[0]) for name in names)


def entries(folder: Path, name: str | None = None) -> list[Path]:
    """What the folder holds, or just what has this lower-case name in any letter case."""
    try:
        return sorted(folder / each for each in os.listdir(folder) if name in (None, each.lower()))
    except OSError:
        return []


def markdown_files(place: Path, warn: Warn) -> Iterator[Path]:
    """Those in a folder of rules or commands, and in its subfolders."""
    pending, folders = deque(entries(place)), {real_path(place)}
    for _ in range(MAX_ENTRIES):
        if not pending:
            return
        path = pending.popleft()
        if path.name.startswith(".") or path.name.lower() in ("readme.md", "node_modules"):
            continue
        if not os.path.isdir(path):
            if path.suffix.lower() == ".md":
                yield path
        elif len(path.relative_to(place).parts) > MAX_DEPTH:
            warn(f"Skipped: {path} is over {MAX_DEPTH} folders down.")
        elif (real := real_path(path)) not in folders:  # links may lead to one twice
            folders.add(real)
            pending += entries(path)
    warn(f"Some files may be left out: {place} has over {MAX_ENTRIES:,} files and folders.")


def read_unasked(path: Path, most: int, repository: Path | None) -> str:
    """Read a file without approval. One that came with a repository must not lead out of it."""
    real = real_path(path)
    if repository and not real.is_relative_to(repository):
        raise SkeinError(f"{path} leads outside the repository.")
    if is_secret_file(real) or (repository and in_git_folder(real)):
        raise SkeinError(f"{path} leads to a file that may hold secrets.")
    if not os.path.isfile(real):
        raise SkeinError(f"{path} is not a regular file.")
    return read_text(path, most)


@frozen
class Reader:
    """Reads what goes to the model unasked, which deny rules bind as they do its own calls."""

    warn: Warn
    denials: Denials

    def read(self, path: Path, most: int, repository: Path | None) -> str:
        try:
            self.denials.check_file("read", path)
        except Refusal:
            raise SkeinError(f"a deny rule forbids reading {path}.") from None
        return read_unasked(path, most, repository)


def of_program(text: object) -> str:
    """What a program gave as `Agent(instructions=...)`, if it can be used."""
    if not isinstance(text, str):
        raise SkeinError(
            f"`instructions` takes text, not a {type(text).__name__}. "
            "For a file, pass `path.read_text()`."
        )
    if len(text) > MAX_TEXT:
        raise SkeinError(f"`instructions` has {len(text):,} characters. The most is {MAX_TEXT:,}.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()


def for_workspace(root: Path, reader: Reader, programs: str, reserved: int) -> str:
    """A program's own instructions, then the user's, and the nearest folder's last.

    The files leave `reserved` characters of the room free.
    """
    room = max(0, MAX_TEXT - len(programs) - reserved)
    given = fitted(_Collection(root, reader).files, room, room, reader.warn)
    return "".join([programs, *(file.heading + text for file, text in given)]).lstrip()


def for_subfolders(
    root: Path, result: e.Observed, records: Sequence[e.Record], reader: Reader
) -> Iterator[e.Instructed]:
    """The deeper instructions and the rules for a path that a tool touched, if not yet given."""
    # A folder, an image or a very large file is named only by the subject.
    seen = result.tool in ("list", "read") and result.status == "ok" and "\0" not in result.subject
    touched = [use.path for use in result.files] or ([result.subject] if seen else [])
    if not any(touched):
        return
    add_for = _Collection(root, reader).add_for
    files = [f for path in touched for f in add_for(real_path(root / os.path.expanduser(path)))]
    if not files:
        return
    told = {record.path for record in records if isinstance(record, e.Instructed)}
    new = [file for file in files if file.name not in told]
    for file, text in fitted(new, MAX_TEXT, MAX_SUBFOLDER_TEXT, reader.warn):
        yield e.Instructed(file.name, text)


@frozen
class _Source:
    """A file that was found, and not yet read."""

    path: Path
    repository: Path | None  # None for one of the user's own
    rule_base: Path | None = None  # for a rule, the folder from which its `paths` count


class _Collection:
    """The files that hold in the whole workspace, in the order in which the model gets them."""

    def __init__(self, root: Path, reader: Reader) -> None:
        self._root, self._reader = root, reader
        self.files: list[InstructionFile] = []
        self._taken: set[Path] = set()  # resolved
        self._scoped: list[tuple[_Source, list[str]]] = []  # rules with `paths`, and those globs
        folders = project_folders(root)
        self._top, claude = folders[0], home() / ".claude"
        for path in _main_files(config_dir()) + entries(claude, "claude.md"):
            self._add(_Source(path, None))
        for path in markdown_files(claude / "rules", reader.warn):
            self._add(_Source(path, None, self._top))
        for folder in folders:
            self._add_folder(folder)

    def add_for(self, target: Path) -> list[InstructionFile]:
        """Adds and returns what holds only for this file or folder."""
        count = len(self.files)
        for folder in (*reversed(target.parents), target):
            if self._root in folder.parents:
                self._add_folder(folder)
        for rule, globs in () if os.path.isdir(target) else self._scoped:
            if self._fits(rule, globs, target):
                self._add(rule, is_due=True)
        return self.files[count:]

    def _fits(self, rule: _Source, globs: list[str], target: Path) -> bool:
        if rule.rule_base not in target.parents:
            return False
        name, fits = os.path.relpath(target, rule.rule_base), False
        for glob in globs:  # the last that fits decides, so that `!` can make an exception
            pattern = glob.removeprefix("!")
            try:
                if for_search(f".{pattern}" if pattern.startswith("/") else pattern)(name):
                    fits = not glob.startswith("!")
            except Refusal as why:
                self._reader.warn(f"Skipped `{glob}` in {rule.path}: {why}")
        return fits

    def _add_folder(self, folder: Path) -> None:
        claude = folder / ".claude"
        for path in _main_files(folder) + entries(claude, "claude.md"):
            self._add(_Source(path, self._top))
        for path in markdown_files(claude / "rules", self._reader.warn):
            self._add(_Source(path, self._top, folder))
        for path in entries(folder, "claude.local.md"):
            self._add(_Source(path, self._top))

    def _add(self, source: _Source, is_due: bool = False) -> None:
        """A rule with `paths` is put aside until it is due."""
        if real_path(source.path) in self._taken:
            return
        try:
            text = self._reader.read(source.path, MAX_FILE, source.repository)
        except SkeinError as error:
            return self._reader.warn(f"Skipped: {error}")
        front = front_matter.split(text)[0] if source.rule_base and not is_due else ""
        if globs := front_matter.items(front, "paths"):
            self._scoped.append((source, globs))
        else:
            self._take(source.path, text, source, hops=0)

    def _take(self, path: Path, text: str, source: _Source, hops: int) -> None:
        """Adds a file's text, and then the files that it imports."""
        self._taken.add(real_path(path))
        if new := without_repeats(text.rstrip(), self.files):
            name = os.path.relpath(path, self._root) if source.repository else str(path)
            is_rule = source.rule_base is not None
            self.files.append(InstructionFile(path, journal_path(name), new, is_rule))
        for named in imports.named_in(text, real_path(path).parent):
            if real_path(named) in self._taken:
                continue
            try:
                if not os.path.lexists(named):
                    raise SkeinError(f"{named} does not exist.")
                if hops == MAX_HOPS:
                    raise SkeinError(f"{named} is over {MAX_HOPS} imports deep.")
                named = real_path(named.parent) / named.name
                imported = self._reader.read(named, MAX_FILE, source.repository)
                self._take(named, imported, source, hops + 1)
            except SkeinError as error:
                self._reader.warn(f"Skipped an @ in {path}: {error}")


def _main_files(folder: Path) -> list[Path]:
    return entries(folder, "agents.md") + entries(folder, "claude.md")
