"""Finding the secrets of a workspace, before a record or a text can carry one."""

import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skein_core import events as e
from skein_core.journal.codec import map_text
from skein_runtime.shell.git import Git
from skein_runtime.store import secret_values
from skein_runtime.store.secret_files import is_secret_file, values_in
from skein_runtime.store.secrets import Secrets

MOST_FOLDERS = 2_000  # that are searched for files of secrets, the nearest first
GREP_SECONDS = 5
_NOT_SEARCHED = {".git", "node_modules", ".venv", "venv", "target", "vendor", "__pycache__"}
# These bring text from the workspace, from a command or from a server.
_FROM_OUTSIDE = (
    e.Observed | e.UserRan | e.CheckFinished | e.TrialFinished | e.Checkpointed | e.Instructed
) | (e.Noted | e.ApprovalAsked | e.Probed | e.Warned)


class SecretSearch:
    """Adds the secrets that it finds to `secrets`, starting with the environment."""

    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root, self._secrets, self._started = root, secrets, int(time.time())
        self._files: dict[str, tuple[int, int] | None] = {}  # each with its stamp when it was read
        self._has_looked = False
        secrets.is_public = self._is_in_source
        secrets.found(secret_values.by_name(sorted(os.environ.items())))

    def before_recording(self, event: e.Record) -> None:
        match event:
            case e.UserSaid():
                self.look(everywhere=True)
                map_text(event.attachments, self.in_text)
                self._as_public(event.text)
            case e.ActionStarted():  # it may name one outside the workspace
                self._note(map(os.path.expanduser, event.subject[:2_000].replace("\0", "").split()))
            case e.ModelReplied() | e.Configured():
                map_text(event, self._as_public)
            case _ if isinstance(event, _FROM_OUTSIDE):
                if isinstance(event, e.Observed):  # a command may have made one
                    self._note(use.path for use in event.files)
                    self._note(pair.path for pair in event.pairs)
                self.look(everywhere=not self._has_looked)
                map_text(event, self.in_text)

    def look(self, everywhere: bool) -> None:
        """Read the files of secrets that are new or changed. New ones are sought at the top."""
        folders = [str(self._root)]
        for folder in folders:
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        self._note([entry.path])
                    elif everywhere and entry.name not in _NOT_SEARCHED:
                        folders += [entry.path] if len(folders) < MOST_FOLDERS else []
        self._has_looked |= everywhere
        for path, known in self._files.items():
            with suppress(OSError, ValueError):
                about = os.stat(path)
                if known != (stamp := (about.st_ctime_ns, about.st_size)):
                    self._files[path] = stamp
                    self._secrets.found(values_in(Path(path)))

    def in_text(self, text: str) -> str:
        self._secrets.found(secret_values.in_text(text))
        return text

    def _note(self, paths: Iterable[str]) -> None:
        for path in (os.path.join(self._root, each) for each in paths):
            if path not in self._files and is_secret_file(path):
                self._files[path] = None

    def _as_public(self, text: str) -> str:
        """What the user or the model writes out is known to the model, and meant to be used."""
        self._secrets.leave_alone(value for _, value in secret_values.in_text(text))
        return text

    def _is_in_source(self, value: str) -> bool:
        """Whether the value was committed before the session. A later commit cannot unmask it."""
        command = "grep", "-lzFf", "-", f"HEAD@{{{self._started - 1}}}", "--", ":/"
        with suppress(OSError, subprocess.TimeoutExpired, UnicodeError):
            found = Git(self._root).run(*command, feed=os.fsencode(value), timeout=GREP_SECONDS)
            names = (name.partition(":")[2] for name in os.fsdecode(found.stdout).split("\0")[:-1])
            return any(not is_secret_file(self._root / name) for name in names)
        return False
