"""Project instructions: AGENTS.md, else CLAUDE.md, of the user and of each folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from skein_core import events as e
from skein_core.clips import MAX_RESULT
from skein_core.journal.codec import journal_path
from skein_runtime.config.folders import config_dir
from skein_runtime.disk import read_text, real_path
from skein_runtime.errors import SkeinError
from skein_runtime.permissions.paths import in_git_folder, is_secret_file

MAX_TEXT = 4 * MAX_RESULT  # characters after the base prompt: what the tape shows unclipped
MAX_SUBFOLDER_TEXT = 2 * MAX_RESULT  # the same, for a file that arrives with a result
Warn = Callable[[str], None]


def home() -> Path:
    """`Path.home` raises for a user who has none, as in a container."""
    return Path("/", os.path.expanduser("~")).resolve()


def project_folders(root: Path) -> list[Path]:
    """From the repository's root down to the workspace. A home folder under git is no project."""
    upwards = [root, *(folder for folder in root.parents if folder != home())]
    top = next((n for n, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
    return upwards[top::-1]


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


def for_workspace(root: Path, warn: Warn, programs: str = "") -> str:
    """A program's own instructions, then the user's, and the nearest folder's last."""
    folders, combined = project_folders(root), programs
    for folder, repository in [(config_dir(), None), *((each, folders[0]) for each in folders)]:
        for path, text in _file_of(folder, MAX_TEXT, repository, warn):
            name = os.path.relpath(path, root) if repository else path
            longer = f"{combined}\n\nInstructions from {name}:\n{text}".lstrip()
            if len(longer) <= MAX_TEXT:
                combined = longer
            else:
                warn(f"Skipped: {path} takes the instructions over {MAX_TEXT:,} characters in all.")
    return combined


def for_subfolders(
    root: Path, result: e.Observed, records: Sequence[e.Record], warn: Warn
) -> Iterator[e.Instructed]:
    """The instructions of the folders over a path that a tool touched, if not yet given."""
    # A folder, an image or a very large file is named only by the subject.
    seen = result.tool in ("list", "read") and result.status == "ok" and "\0" not in result.subject
    touched = result.file.path if result.file else result.subject if seen else ""
    target = real_path(root / os.path.expanduser(touched))
    for folder in (each for each in (*reversed(target.parents), target) if root in each.parents):
        for path, text in _file_of(folder, MAX_SUBFOLDER_TEXT, project_folders(root)[0], warn):
            name = journal_path(str(path.relative_to(root)))
            if not any(isinstance(r, e.Instructed) and r.path == name for r in records):
                yield e.Instructed(name, text)


def _file_of(
    folder: Path, most: int, repository: Path | None, warn: Warn
) -> list[tuple[Path, str]]:
    """The folder's first usable file, if it has one."""
    for path in entries(folder, "agents.md") + entries(folder, "claude.md"):
        try:
            if text := read_unasked(path, most, repository).strip():
                return [(path, text)]
        except SkeinError as error:
            warn(f"Skipped: {error}")
    return []
