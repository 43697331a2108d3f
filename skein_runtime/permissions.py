"""What runs unasked, what the user is asked about, and the rules that "always" stores."""

import fcntl
import glob
import json
import os
import shlex
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import msgspec

from skein_core.events import ApprovalAsked
from skein_runtime.errors import SkeinError
from skein_runtime.folders import config_dir, data_dir

_SAMPLES = (".example", ".sample", ".template")


def is_secret_file(path: Path) -> bool:
    """By its name. A folder called `.env` is a virtualenv."""
    name = path.name.casefold()
    named = name.endswith((".env", ".envrc")) or name.startswith((".env.", ".envrc."))
    return named and not name.endswith(_SAMPLES) and not os.path.isdir(path)


def flag_for(question: ApprovalAsked) -> str:
    """What to add to Skein's command line so that this would run unasked."""
    return " ".join(f"--allow {shlex.quote(rule)}" for rule in question.rules) or "--yes"


class Permissions:
    """Each `for_` method returns the question to ask, or None where the action may just run."""

    def __init__(
        self,
        root: Path,
        *,
        yes: bool = False,
        allow: Iterable[str] = (),
        readable: Iterable[Path] = (),
    ) -> None:
        self.root = _resolved(root)
        self.yes = yes
        self._readable = [_resolved(folder) for folder in readable]
        self._own = [_resolved(config_dir()), _resolved(data_dir())]
        self._store = config_dir() / "permissions.json"
        stored = _load(self._store).get(str(self.root), [])
        self._rules = [_split(rule) for rule in allow]
        self._rules += [_split(rule, f" in {self._store}") for rule in stored]

    def for_file(self, tool: str, path: Path, *, writes: bool) -> ApprovalAsked | None:
        if self.yes or not (reason := self._guard(path, writes=writes)):
            return None
        # Rules see where the path leads, or a link in the workspace could stretch them.
        real = _resolved(path)
        shown = str(real.relative_to(self.root) if real.is_relative_to(self.root) else real)
        spellings = (str(real), os.path.relpath(real, self.root))
        globs = map(os.path.expanduser, self._globs(tool))
        if any(fnmatchcase(spelling, pattern) for pattern in globs for spelling in spellings):
            return None
        rule = f"{glob.escape(tool)}:{glob.escape(str(real))}"
        return ApprovalAsked(tool, shown, f"{shown} {reason}", rules=(rule,))

    def for_command(self, command: str) -> ApprovalAsked | None:
        if self.yes or "*" in self._globs("bash"):
            return None
        return ApprovalAsked("bash", command, "it is a command")

    def only_reads(self, command: str) -> bool:
        return False

    def for_tool(self, name: str, subject: str) -> ApprovalAsked | None:
        if self.yes or any(fnmatchcase(subject, pattern) for pattern in self._globs(name)):
            return None
        reason = f"{name} is an external tool"
        return ApprovalAsked(name, subject, reason, rules=(f"{glob.escape(name)}:*",))

    def remember(self, rules: Iterable[str]) -> None:
        """Allow these in this workspace from now on."""
        rules = list(rules)
        self._rules += [_split(rule) for rule in rules]
        try:
            _add(self._store, str(self.root), rules)
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The rule holds until Skein exits."
            ) from error

    def _globs(self, tool: str) -> list[str]:
        return [pattern for tools, pattern in self._rules if fnmatchcase(tool.lower(), tools)]

    def _guard(self, path: Path, *, writes: bool = False) -> str | None:
        """Why the file needs approval, as the end of a sentence that starts with its name."""
        real = _resolved(path)
        if is_secret_file(path) or is_secret_file(real):
            return "may hold secrets"
        if not writes and any(real.is_relative_to(folder) for folder in self._readable):
            return None
        if any(Path(str(real).lower()).is_relative_to(str(own).lower()) for own in self._own):
            return "is among Skein's own settings and data"
        if not real.is_relative_to(self.root):
            return "is outside the workspace"
        if writes and ".git" in (part.casefold() for part in (*path.parts, *real.parts)):
            return "is inside .git"
        return None


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def _split(rule: str, place: str = "") -> tuple[str, str]:
    tools, _, pattern = (part.strip() for part in rule.partition(":"))
    if len(tools.split()) != 1 or not pattern:
        raise SkeinError(f"The rule {rule!r}{place} is not TOOL:GLOB, such as 'bash:git log*'.")
    return tools.lower(), pattern


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    workspaces: dict[str, list[str]] = {}


def _load(store: Path) -> dict[str, list[str]]:
    """The stored rules by workspace. `json` takes a BOM and odd file names; msgspec does not."""
    try:
        content = store.read_bytes()
        return msgspec.convert(json.loads(content), _Stored).workspaces if content.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise SkeinError(f"Cannot read {store}: {error}. Mend or delete the file.") from error


def _add(store: Path, root: str, rules: list[str]) -> None:
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        workspaces = _load(store)
        workspaces[root] = list(dict.fromkeys([*workspaces.get(root, []), *rules]))
        target = _resolved(store)  # a link into the user's dotfiles stays a link
        with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False) as draft:
            draft.write(json.dumps({"version": 1, "workspaces": workspaces}, indent=2) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(target)
