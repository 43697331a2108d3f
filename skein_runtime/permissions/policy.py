"""What runs unasked, what the user is asked about, and the rules that "always" stores."""

import fcntl
import glob
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from skein_core import prompts
from skein_core.events import ApprovalAsked, Mode
from skein_runtime.config.folders import config_dir, home, private_dirs
from skein_runtime.disk import make_private_folder, real_path, write_json
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.permissions import git_settings
from skein_runtime.permissions.deny import Denials
from skein_runtime.permissions.paths import OUTSIDE, SECRET, in_git_folder
from skein_runtime.permissions.rules import parse_rule
from skein_runtime.shell import repository
from skein_runtime.store.secret_files import is_secret_file

if TYPE_CHECKING:
    from skein_runtime.permissions.command_approval import Place

_SET_UP = re.compile(r"(?i)/\.skein/config\.toml\Z|/\.claude/(settings(\.local)?\.json\Z|hooks/)")
# These start the reason of a question that no flag avoids.
BY_A_GUARD, LEAVES_THE_SANDBOX = "A guard has not agreed:", "It would run outside the sandbox"
BY_THE_MODE = "and the mode is to ask before edits"  # ends the reason of such a question


def hint_for(question: ApprovalAsked) -> str:
    """Where nobody can approve: what to add to the command line, or why no flag would help."""
    if question.reason.startswith((BY_A_GUARD, LEAVES_THE_SANDBOX)):
        return question.reason
    flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in question.rules) or "--yes"
    return f"{flags} would allow it"


class Permissions:
    """Each `for_` method returns the question to ask, or None where the action may just run.

    `for_file` and `for_tool` raise `Refusal` for what a deny rule forbids.
    """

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
        own = map(real_path, (*private_dirs(), *config_dir().glob("*.json")))
        self._own = [f"{path}/".lower() for path in own if path not in self.root.parents]
        self.denials = Denials(self.root)
        self._is_borrowed = False
        self.configure(())
        self._remembered = [parse_rule(rule, f" in {self._store}") for rule in self._on_disk()]

    def configure(self, allow: Iterable[str]) -> None:
        """Take these rules of a set-up, in place of those that it had before."""
        self._rules = [parse_rule(rule) for rule in (*self.given, *allow)]

    def borrow(self, project: Path, remembered: Iterable[str]) -> None:
        """Go by another Skein's stored rules. Storing new ones is left to that one."""
        self.project, self._is_borrowed = project, True
        self._remembered = [*map(parse_rule, remembered)]

    @property
    def yes(self) -> bool:
        return self.mode == "allow-all"

    def for_file(self, tool: str, path: Path, *, writes: bool) -> ApprovalAsked | None:
        self.denials.check_file(tool, path)
        if self.yes:
            return None
        by_mode = None
        if writes and self.mode == "ask-edits":
            by_mode = f"would be {'changed' if os.path.exists(path) else 'created'}, {BY_THE_MODE}"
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
        from skein_runtime.permissions import command_approval  # loads a slow grammar

        given = _globs_for("bash", self._rules)
        remembered = _globs_for("bash", self._remembered)
        return command_approval.question_for(command, self._place(), given, remembered)

    def check_command(self, command: str, is_confined: bool) -> None:
        """Raises `Refusal` if a deny rule forbids it, or it is seen to reach a denied file.

        A confined command can reach one only through git's history.
        """
        self.denials.check_command(command)
        if not any(rule.binds("read") for rule in self.denials.rules):
            return
        from skein_runtime.permissions import command_approval  # loads a slow grammar
        from skein_runtime.permissions.deny_matching import CommandLine  # loads a slow grammar

        def refuse(path: Path, opens: bool) -> None:
            if opens and (rule := self.denials.against("read", path)):
                raise Refusal(prompts.REACHES_DENIED.format(rule=rule.text))

        lines = [command, *sorted(CommandLine(command).commands)]
        try:
            place = command_approval.Place(self.root, refuse, partial(self.denials.hides, "read"))
            command_approval.check_files_read(
                [x for x in lines if "git" in x or not is_confined], place
            )
        except command_approval.FilesUnknown as why:
            raise Refusal(prompts.MAY_REACH_DENIED.format(why=why)) from None

    def for_confined_command(self, command: str) -> ApprovalAsked | None:
        """The sandbox stands in for approval, unless the command names a file of secrets."""
        from skein_runtime.permissions.deny_matching import CommandLine  # loads a slow grammar

        if self.mode != "ask-edits":  # a command can edit files too
            named = () if self.yes else CommandLine(command).files(self.root)
            if not any(is_secret_file(each) for path in named for each in (path, real_path(path))):
                return None
        return self.for_command(command)

    def only_reads(self, command: str) -> bool:
        """Whether all of it only reads, inside the workspace. Rules and `yes` play no part."""
        from skein_runtime.permissions import command_approval  # loads a slow grammar

        return command_approval.only_reads(command, self._place())

    def for_tool(self, name: str, subject: str) -> ApprovalAsked | None:
        self.denials.check_tool(name, subject)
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
        """Allow these in this project from now on."""
        rules = list(rules)
        self._remembered += [parse_rule(rule) for rule in rules]
        if self._is_borrowed:
            return
        try:
            _change_rules(self._store, self._keys[-1], lambda stored: [*stored, *rules])
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The rule holds until Skein exits."
            ) from error

    def stored(self) -> list[str]:
        """What "always" has allowed in this project, in any Skein."""
        in_force = (f"{tools}:{pattern}" for tools, pattern in self._remembered)
        rules: dict[tuple[str, str], str] = {}
        for rule in (*self._on_disk(), *in_force):
            rules.setdefault(parse_rule(rule, f" in {self._store}"), rule)
        return list(rules.values())

    def forget(self, rules: Iterable[str]) -> None:
        """Ask about these again."""
        gone = set(map(parse_rule, rules))
        self._remembered = [rule for rule in self._remembered if rule not in gone]
        try:
            for key in self._keys:
                _change_rules(
                    self._store, key, lambda rules: [r for r in rules if parse_rule(r) not in gone]
                )
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The next Skein has the rule again."
            ) from error

    @cached_property
    def project(self) -> Path:
        return project_of(self.root)

    @property
    def _keys(self) -> list[str]:
        """The first release stored rules by workspace. New ones go under the last key."""
        return list(dict.fromkeys(map(str, (self.root, self.project))))

    def _on_disk(self) -> list[str]:
        stored = _load_rules(self._store)
        return [rule for key in (self._keys if stored else ()) for rule in stored.get(key, [])]

    def _place(self) -> "Place":
        from skein_runtime.permissions.command_approval import Place

        return Place(self.root, self._guard, partial(self.denials.hides, "read"))

    def _globs(self, tool: str) -> list[str]:
        return _globs_for(tool, self._rules + self._remembered)

    def _guard(self, path: Path, opens: bool, *, writes: bool = False) -> str | None:
        """Why the file needs approval, as the end of a sentence that starts with its name."""
        real = real_path(path)
        if opens and (
            is_secret_file(path) or is_secret_file(real) or self.denials.hides("read", real)
        ):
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
            if any(_SET_UP.search(str(each)) for each in (path, real)):
                return "holds rules or hooks that bind the agent"
            return git_settings.role_of(real, self.root)
        return None


def _globs_for(tool: str, rules: list[tuple[str, str]]) -> list[str]:
    return [pattern for tools, pattern in rules if fnmatchcase(tool.lower(), tools)]


def project_of(root: Path) -> Path:
    """What stored approvals are kept under: a repository with its subfolders and worktrees."""
    found = repository.around(root)
    if found is None or (found.top != root and found.top == home()):
        return root  # a home folder under git is no project
    return found.shared.parent if found.shared.name == ".git" else found.shared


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
        raise SkeinError(f"Cannot read {store}: {error}. Fix or delete the file.") from error


def _change_rules(store: Path, root: str, change: Callable[[list[str]], list[str]]) -> None:
    make_private_folder(store.parent)
    with store.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        workspaces = _load_rules(store)
        workspaces[root] = list(dict.fromkeys(change(workspaces.get(root, []))))
        write_json(store, {"version": 1, "workspaces": workspaces})
