"""The commits that a command made in the user's repository, as HEAD's reflog tells them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skein_core.clips import one_line
from skein_core.events import Commit
from skein_runtime.store.secrets import Secrets

MAX_COMMITS = 50  # of one command
# A rebase only rewrites commits, and a fast-forward makes none.
_COMMIT = re.compile(
    r"^\w+ (\w+) [^\t\n]*\t(?:commit(?: \((\w+)\))?|revert|cherry-pick"
    r"|(?:merge|pull)[^\n]*?(?=: Merge made)): (.*)$",
    re.MULTILINE,
)


def git_folders(root: Path) -> Iterator[tuple[Path, Path]]:
    """The top and the git folder of each work tree around `root`, nearest first. No git is run."""
    for top in (root, *root.parents):
        try:
            own = top / ".git"
            if not own.is_dir():  # a submodule or a linked work tree, if anything
                own = top / own.read_text().removeprefix("gitdir:").strip()
        except (OSError, ValueError):
            continue
        yield top, own


def git_folder(root: Path) -> Path | None:
    """The one with this work tree's HEAD. None outside a repository."""
    return next((own for _, own in git_folders(root) if os.path.isfile(own / "HEAD")), None)


class Reflog:
    """Made before a command, and asked after it."""

    def __init__(self, root: Path) -> None:
        self._root, self._size = root, 0
        with suppress(OSError):
            self._size = self._file().stat().st_size

    def new_commits(self, secrets: Secrets) -> tuple[Commit, ...]:
        try:
            with self._file().open("rb") as file:
                file.seek(self._size)
                found = _COMMIT.findall(file.read().decode(errors="replace"))
        except OSError:
            return ()
        return tuple(
            Commit(name, one_line(secrets.mask(subject), 200), how == "amend")
            for name, how, subject in found[-MAX_COMMITS:]
        )

    def _file(self) -> Path:
        """Looked for each time, since the command may be the one that makes the repository."""
        path = (git_folder(self._root) or self._root / ".git") / "logs/HEAD"
        if not path.is_file():  # opening a pipe would hang
            raise FileNotFoundError(path)
        return path
