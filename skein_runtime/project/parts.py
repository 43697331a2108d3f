"""What one file of settings holds, whichever its format."""

import re
from pathlib import Path

from attrs import frozen

from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project.guards import Condition, Guard


@frozen
class AfterEdit:
    files: tuple[str, ...]  # globs as in .gitignore
    run: str  # {file} stands for the file's name
    timeout: float = 60  # seconds


@frozen
class Hook:
    event: str
    matcher: str
    command: str
    timeout: float  # seconds
    background: bool = False
    condition: Condition | None = None  # its `if`
    problem: str = ""  # why it cannot run, so that it counts as one that failed

    def fits(self, subject: str) -> bool:
        """Plain names must fit whole, so that `Edit` is not `NotebookEdit`."""
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return subject.lower() in re.split(r"[|, ]+", self.matcher.lower())
        return bool(re.search(self.matcher, subject, re.IGNORECASE))


@frozen
class Part:
    path: Path
    base: Path  # where its commands run, and its relative paths start
    own: bool  # it is the user's, and so needs no approval
    # These only restrict, so they hold at once.
    protect: tuple[str, ...] = ()
    deny: tuple[DenyRule, ...] = ()
    guards: tuple[Guard, ...] = ()
    # These wait until the user trusts them.
    check: str | None = None
    report: str = ""  # a glob of the JUnit files that the check writes
    allow_old_failures: bool | None = None
    allow: tuple[str, ...] = ()
    after_edit: tuple[AfterEdit, ...] = ()
    hooks: tuple[Hook, ...] = ()

    def only_guards(self) -> "Part":
        guards = (hook for hook in self.hooks if hook.event == "PreToolUse" and not hook.background)
        return Part(self.path, self.base, self.own, hooks=tuple(guards))
