"""Project instructions: AGENTS.md, else CLAUDE.md, of the user and of each folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attrs import frozen

from skein_core import events as e
from skein_core.clips import MAX_RESULT
from skein_core.journal.codec import journal_path
from skein_runtime.config.folders import config_dir, home
from skein_runtime.disk import read_text, real_path
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.extensions import imports
from skein_runtime.permissions.deny import Denials
from skein_runtime.permissions.paths import in_git_folder
from skein_runtime.store.secret_files import is_secret_file

MAX_TEXT = 4 * MAX_RESULT  # characters after the base prompt: what the tape shows unclipped
MAX_SUBFOLDER_TEXT = 2 * MAX_RESULT  # the same, for a file that arrives with a result
MAX_HOPS = 5  # from a file of instructions to the last that `@path` brings in
_TOO_MUCH = "Skipped: {path} takes the instructions over {most:,} characters in all."
Warn = Callable[[str], None]


def project_folders(root: Path) -> list[Path]:
    """From the repository's root down to the workspace. A home folder under git is no project."""
    upwards = [root, *(folder for folder in root.parents if folder != home())]
    top = next((n for n, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
    return upwards[top::-1]


def places(root: Path, names: Sequence[str]) -> Iterator[tuple[Path, Path | None]]:
    """From the workspace up, then at home. Each comes with its repository, if it is in one."""
    folders = project_folders(root)
    bases = dict.fromkeys(reversed(folders), folders[0]) | {home(): None}
    return ((base / name, repository) for base, repository in bases.items() for name in names)


def entries(folder: Path, name: str | None = None) -> list[Path]:
    """What the folder holds, or just what has this lower-case name in any letter case."""
    try:
        return sorted(folder / each for each in os.listdir(folder) if name in (None, each.lower()))
    except OSError:
        return []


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


def for_workspace(root: Path, reader: Reader, programs: str = "") -> str:
    """A program's own instructions, then the user's, and the nearest folder's last."""
    folders, combined = project_folders(root), programs
    seen: set[Path] = set()
    for folder, repository in [(config_dir(), None), *((each, folders[0]) for each in folders)]:
        for path, text in _files_of(folder, MAX_TEXT, repository, reader, seen):
            name = os.path.relpath(path, root) if repository else path
            longer = f"{combined}\n\nInstructions from {name}:\n{text}".lstrip()
            if len(longer) <= MAX_TEXT:
                combined = longer
            else:
                reader.warn(_TOO_MUCH.format(path=path, most=MAX_TEXT))
    return combined


def for_subfolders(
    root: Path, result: e.Observed, records: Sequence[e.Record], reader: Reader
) -> Iterator[e.Instructed]:
    """The instructions of the folders over a path that a tool touched, if not yet given."""
    # A folder, an image or a very large file is named only by the subject.
    seen = result.tool in ("list", "read") and result.status == "ok" and "\0" not in result.subject
    touched = result.file.path if result.file else result.subject if seen else ""
    if not touched:
        return
    target = real_path(root / os.path.expanduser(touched))
    seen_files: set[Path] = set()
    for folder in (each for each in (*reversed(target.parents), target) if root in each.parents):
        top = project_folders(root)[0]
        for path, text in _files_of(folder, MAX_SUBFOLDER_TEXT, top, reader, seen_files):
            name = journal_path(os.path.relpath(path, root))
            if not any(isinstance(r, e.Instructed) and r.path == name for r in records):
                yield e.Instructed(name, text)


def _files_of(
    folder: Path, most: int, repository: Path | None, reader: Reader, seen: set[Path]
) -> list[tuple[Path, str]]:
    """The folder's first usable file and those that it brings in, with `most` characters in all."""
    found: list[tuple[Path, str]] = []

    def take(path: Path, hops: int) -> None:
        if not (text := reader.read(path, most, repository).strip()):
            return
        if len(text) + sum(len(earlier) for _, earlier in found) > most:
            return reader.warn(_TOO_MUCH.format(path=path, most=most))
        found.append((path, text))
        seen.add(real_path(path))
        for named in imports.named_in(text, real_path(path).parent):
            if real_path(named) in seen:
                continue
            try:
                if not os.path.lexists(named):
                    raise SkeinError(f"{named} does not exist.")
                if hops == MAX_HOPS:
                    raise SkeinError(f"{named} is over {MAX_HOPS} imports deep.")
                take(real_path(named.parent) / named.name, hops + 1)
            except SkeinError as error:
                reader.warn(f"Skipped an @ in {path}: {error}")

    for path in entries(folder, "agents.md") + entries(folder, "claude.md"):
        if found or real_path(path) in seen:
            break
        try:
            take(path, 0)
        except SkeinError as error:
            reader.warn(f"Skipped: {error}")
    return found
