"""What runs unasked, what the user is asked about, and the rules that "always" stores."""

import fcntl
import glob
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import msgspec

from skein_core.events import ApprovalAsked, Mode
from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.disk import make_private_folder, real_path, write_json
from skein_runtime.errors import SkeinError
from skein_runtime.permissions import git_settings
from skein_runtime.permissions.paths import OUTSIDE, SECRET, in_git_folder, is_secret_file

WOULD_CHANGE = "would be changed, and the mode is to ask before edits"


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
        self.root = real_path(root)
        self.mode: Mode = "allow-all" if yes else "default"
        self.given = list(allow)  # the rules of --allow
        self._store = config_dir() / "permissions.json"
        # A folder named inside the workspace could be a link that came with it.
        self._readable = [
            real
            for folder in readable
            if (real := real_path(folder)) == folder or not folder.is_relative_to(self.root)
        ]
        own = map(real_path, (config_dir(), data_dir(), *config_dir().glob("*.json")))
        self._own = [f"{path}/".lower() for path in own if path not in self.root.parents]
        stored = _load_rules(self._store).get(str(self.root), [])
        self._rules = [_parse_rule(rule) for rule in self.given]
        self._remembered = [_parse_rule(rule, f" in {self._store}") for rule in stored]

    @property
    def yes(self) -> bool:
        return self.mode == "allow-all"

    def for_file(self, tool: str, path: Path, *, writes: bool) -> ApprovalAsked | None:
        if self.yes:
            return None
        by_mode = WOULD_CHANGE if writes and self.mode == "ask-edits" else None
        if not (reason := self._guard(path, opens=True, writes=writes) or by_mode):
            return None
        # Rules see where the path leads, or a link in the workspace could widen them.
        real = real_path(path)
        shown = str(real.relative_to(self.root) if real.is_relative_to(self.root) else real)
        spellings = (str(real), os.path.relpath(real, self.root))
        globs = map(os.path.expanduser, self._globs(tool))
        if any(fnmatchcase(spelling, pattern) for pattern in globs for spelling in spellings):
            return None
        # A rule is read without the blanks at its end, and would then name another file.
        rule = re.sub(r"\s\Z", r"[\g<0>]", f"{glob.escape(tool)}:{glob.escape(str(real))}")
        return ApprovalAsked(tool, shown, f"{shown} {reason}", rules=(rule,))

    def for_command(self, command: str) -> ApprovalAsked | None:
        if self.yes or "*" in self._globs("bash"):
            return None
        from skein_runtime.permissions import objections  # late: it loads bash's grammar

        given = _globs_for("bash", self._rules)
        remembered = _globs_for("bash", self._remembered)
        return objections.question_for(command, self.root, self._guard, given, remembered)

    def only_reads(self, command: str) -> bool:
        """Whether all of it only reads, inside the workspace. Rules and `yes` play no part."""
        from skein_runtime.permissions import objections

        return objections.only_reads(command, self.root, self._guard)

    def for_tool(self, name: str, subject: str) -> ApprovalAsked | None:
        if self.yes or any(fnmatchcase(subject, pattern) for pattern in self._globs(name)):
            return None
        reason = f"{name} is an external tool"
        return ApprovalAsked(name, subject, reason, rules=(f"{glob.escape(name)}:*",))

    def is_own(self, real: Path) -> bool:
        """Whether a resolved path is among Skein's own settings and data."""
        return f"{real}/".lower().startswith(tuple(self._own))

    def let_read(self, folder: Path) -> None:
        """From now on, what lies in this resolved folder is read unasked."""
        if folder not in self._readable:
            self._readable.append(folder)

    def remember(self, rules: Iterable[str]) -> None:
        """Allow these in this workspace from now on."""
        rules = list(rules)
        self._remembered += [_parse_rule(rule) for rule in rules]
        try:
            _change_rules(self._store, str(self.root), lambda stored: [*stored, *rules])
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The rule holds until Skein exits."
            ) from error

    def stored(self) -> list[str]:
        """What "always" has allowed in this workspace, in any Skein."""
        in_force = (f"{tools}:{pattern}" for tools, pattern in self._remembered)
        rules: dict[tuple[str, str], str] = {}
        for rule in (*_load_rules(self._store).get(str(self.root), []), *in_force):
            rules.setdefault(_parse_rule(rule, f" in {self._store}"), rule)
        return list(rules.values())

    def forget(self, rules: Iterable[str]) -> None:
        """Ask about these again."""
        gone = set(map(_parse_rule, rules))
        self._remembered = [rule for rule in self._remembered if rule not in gone]
        try:
            _change_rules(
                self._store,
                str(self.root),
                lambda stored: [rule for rule in stored if _parse_rule(rule) not in gone],
            )
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The next Skein has the rule again."
            ) from error

    def _globs(self, tool: str) -> list[str]:
        return _globs_for(tool, self._rules + self._remembered)

    def _guard(self, path: Path, opens: bool, *, writes: bool = False) -> str | None:
        """Why the file needs approval, as the end of a sentence that starts with its name."""
        real = real_path(path)
        if opens and (is_secret_file(path) or is_secret_file(real)):
            return SECRET
        if not writes and any(real.is_relative_to(folder) for folder in self._readable):
            return None
        if self.is_own(real):
            return "is among Skein's own settings and data"
        if not real.is_relative_to(self.root):
            return OUTSIDE
        if writes:
            names = {name.casefold() for name in (*path.parts, *real.parts)}
            if ".git" in names or in_git_folder(real):
                return "is among git's own files"
            return git_settings.role_of(real, self.root)
        return None


def _globs_for(tool: str, rules: list[tuple[str, str]]) -> list[str]:
    return [pattern for tools, pattern in rules if fnmatchcase(tool.lower(), tools)]


def _parse_rule(rule: str, place: str = "") -> tuple[str, str]:
    tools, _, pattern = (part.strip(" \t\r\n") for part in rule.partition(":"))
    if len(tools.split()) != 1 or not pattern:
        raise SkeinError(f"The rule {rule!r}{place} is not TOOL:GLOB, such as 'bash:git log*'.")
    return tools.lower(), pattern


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    workspaces: dict[str, list[str]] = {}


def _load_rules(store: Path) -> dict[str, list[str]]:
    """The stored rules by workspace. `json` takes a BOM and odd file names; msgspec does not."""
    try:
        content = store.read_bytes()
        return msgspec.convert(json.loads(content), _Stored).workspaces if content.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise SkeinError(f"Cannot read {store}: {error}. Mend or delete the file.") from error


def _change_rules(store: Path, root: str, change: Callable[[list[str]], list[str]]) -> None:
    make_private_folder(store.parent)
    with store.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        workspaces = _load_rules(store)
        workspaces[root] = list(dict.fromkeys(change(workspaces.get(root, []))))
        write_json(store, {"version": 1, "workspaces": workspaces})
