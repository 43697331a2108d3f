"""Deny rules: what the agent may not do in any mode, whatever allows it."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from skein_core import prompts
from skein_runtime import globs
from skein_runtime.disk import real_path
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.permissions.rules import parse_rule

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# The tools whose rules bind each file tool. To edit a file is also to learn what it holds.
_BOUND_BY = {
    "read": ("read",),
    "list": ("read", "list"),
    "grep": ("read", "grep"),
    **dict.fromkeys(("edit", "write", "append"), ("read", "edit", "write")),
}
_ANY_NAME = "\x01"  # a rule that covers this in a folder covers all of the folder
_NOT_SEARCHED = (".git", "node_modules", ".venv")  # for files that the sandbox hides


@frozen(slots=False)
class DenyRule:
    text: str  # as its author wrote it
    tools: str
    pattern: str
    base: Path  # where a relative path starts

    @classmethod
    def parse(cls, text: str, base: Path) -> "DenyRule":
        rule = cls(text, *parse_rule(text), base)
        if rule.binds(*_BOUND_BY):
            try:
                rule.covers(base)
            except ValueError:
                raise SkeinError(f"The rule {text!r} has no valid glob.") from None
        return rule

    def binds(self, *tools: str) -> bool:
        return any(fnmatchcase(tool.lower(), self.tools) for tool in tools)

    def covers(self, path: Path, is_folder: bool = False) -> bool:
        """Letter case is ignored, as many file systems ignore it."""
        name = f"{path}/{_ANY_NAME}" if is_folder else str(path)
        return self._spec.match_file(name.lower().lstrip("/"))

    def for_a_copy(self, root: Path, copy: Path) -> Iterator["DenyRule"]:
        """Rules that cover the same files in a copy of the folder `root`."""
        start, rest = self.place
        for at in {start, real_path(start)} if self.binds(*_BOUND_BY) else ():
            if at.is_relative_to(root):
                yield evolve(self, pattern=f"./{rest}", base=copy / at.relative_to(root))
            elif root.is_relative_to(at):
                forms = globs.from_subfolder(f"/{rest}", root.relative_to(at).parts)
                yield from (evolve(self, pattern=f"./{f.lstrip('/')}", base=copy) for f in forms)

    @cached_property
    def place(self) -> tuple[Path, str]:
        """The folder that the glob starts in, and the rest. A bare name holds at any depth."""
        pattern = os.path.expanduser(self.pattern)
        if "/" not in pattern.rstrip("/"):
            return (Path("/"), "**") if pattern == "*" else (self.base, f"**/{pattern}")
        start, names = self.base, pattern.split("/")
        if pattern.startswith("/"):
            start, names = Path("/"), names[1:]
        while len(names) > 1 and names[1] and not re.search(r"[*?[\\]", names[0]):
            start = Path(os.path.normpath(start / names.pop(0)))
        return start, "/".join(names)

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        start, rest = self.place
        folders = {globs.escape(at) for at in (start, real_path(start))}
        return globs.parse(f"{at.rstrip('/')}/{rest}".lower() for at in folders)


class Denials:
    """Each `check_` method raises `Refusal` for a call that a rule forbids."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.rules: list[DenyRule] = []

    def add(self, rules: Iterable[DenyRule]) -> None:
        """No rule is ever removed, or the agent could free itself by editing a file."""
        self.rules = list(dict.fromkeys([*self.rules, *rules]))

    def against(self, tool: str, path: Path) -> DenyRule | None:
        """The rule that forbids a file tool this path, by its name or by where it leads."""
        if not (rules := self._binding(*_BOUND_BY[tool])):
            return None
        spellings, is_folder = {Path(os.path.normpath(path)), real_path(path)}, os.path.isdir(path)
        return next((r for r in rules if any(r.covers(at, is_folder) for at in spellings)), None)

    def check_file(self, tool: str, path: Path) -> None:
        _refuse(filter(None, [self.against(tool, path)]))

    def hides(self, tool: str, path: Path) -> bool:
        """Whether a file that was found in a folder is to be left out. No link is followed."""
        return any(rule.covers(path) for rule in self._binding(*_BOUND_BY[tool]))

    def check_tool(self, name: str, subject: str) -> None:
        _refuse(rule for rule in self._binding(name) if fnmatchcase(subject, rule.pattern))

    def check_command(self, line: str) -> None:
        if not self.rules:
            return
        from skein_runtime.permissions.deny_matching import CommandLine  # loads a slow grammar

        seen = CommandLine(line)
        for command in (line.strip(), *seen.commands):
            self.check_tool("bash", command)
            self.check_tool("bash", f"{command} ")  # so that `git push *` covers a bare `git push`
        if self._binding("read", "edit", "write"):
            for path in seen.files(self._root):
                self.check_file("read", path)
            for folder in seen.places(self._root):
                for name in (name for name in seen.written if "\0" not in name):
                    self.check_file("write", folder / os.path.expanduser(name))

    def unreadable(self) -> Iterator[Path]:
        """The files and folders that may not be read, as they exist now."""
        for rule in self._binding("read"):
            start, rest = rule.place
            depth = len(start.parts) + rest.rstrip("/").count("/")
            if rule.covers(start, is_folder=True):
                if start.is_dir() and not self._root.is_relative_to(start):
                    yield start
                continue
            for top, folders, files in os.walk(start):
                place = Path(top)
                covered = [name for name in folders if rule.covers(place / name, is_folder=True)]
                yield from (place / name for name in covered)
                yield from (place / name for name in files if rule.covers(place / name))
                deeper = "**" in rest or len(place.parts) < depth
                folders[:] = [n for n in folders if deeper and n not in (*covered, *_NOT_SEARCHED)]

    def _binding(self, *tools: str) -> list[DenyRule]:
        return [rule for rule in self.rules if rule.binds(*tools)]


def _refuse(rules: Iterable[DenyRule]) -> None:
    for rule in rules:
        raise Refusal(prompts.IS_DENIED.format(rule=rule.text))
