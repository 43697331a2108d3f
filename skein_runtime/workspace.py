"""The folder that the agent works in, with its tools, shell, permissions and checkpoints."""

import fnmatch
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from skein_runtime.errors import SkeinError
from skein_runtime.history.places import crash_marker_of
from skein_runtime.permissions.modes import MODES
from skein_runtime.permissions.policy import Permissions
from skein_runtime.permissions.secret_search import SecretSearch
from skein_runtime.shell.sandbox import Sandbox
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

if TYPE_CHECKING:
    from skein_runtime.history.checkpoints import Checkpoints

_RULED = ("read", "list", "grep", "bash", "edit", "write", "fetch")


def check_rule_names(rules: Iterable[str], own_tools: Iterable[str] = ()) -> None:
    names = [*_RULED, *map(str.lower, own_tools)]
    for rule in rules:
        named, colon, _ = rule.strip().lower().partition(":")
        if colon and not (named.startswith("mcp") or fnmatch.filter(names, named.strip())):
            raise SkeinError(f"The rule {rule!r} names no tool. Use {', '.join(names)} or mcp__….")


@frozen
class Original:
    """The user's workspace, as an attempt needs to know it. Its copy may be at another path."""

    root: Path
    project: Path  # what approvals are stored under
    allowed: list[str]  # the rules that "always" has stored there


class Workspace:
    def __init__(
        self,
        root: Path,
        secrets: Secrets,
        sandbox: Sandbox | None,
        yes: bool,
        allow: Iterable[str],
    ) -> None:
        self.root, self.secrets, self.sandbox = root, secrets, sandbox
        self.real_root = root  # another only in an attempt's copy
        self.note = ""  # one more line of what the model is told about it
        self.shell = Shell(root, secrets, sandbox=sandbox, crash_marker=crash_marker_of(root))
        try:
            self.permissions = Permissions(
                root, yes=yes, allow=allow, readable=[self.shell.scratch]
            )
        except SkeinError:
            self.shell.close()
            raise
        self.shell.unreadable = self.permissions.denials.unreadable
        self.secret_search = SecretSearch(root, secrets)

    def stand_in_for(self, original: Original) -> None:
        """Be an attempt's copy: share the original's snapshots and approvals, and store none."""
        self.real_root = original.root
        self.permissions.borrow(original.project, original.allowed)
        self.checkpoints.snapshots.of_a_copy = True

    @cached_property
    def checkpoints(self) -> "Checkpoints":
        from skein_runtime.history.checkpoints import Checkpoints  # launch does without it

        sandboxed = self.shell if self.sandbox else None
        return Checkpoints(self.root, self.permissions.denials, self.real_root, sandboxed)

    def close(self) -> None:
        self.shell.close()
        if "checkpoints" in vars(self):  # or no command has run
            self.checkpoints.close()

    @property
    def mode(self) -> str:
        """How actions are permitted, in a few words."""
        label = MODES[self.permissions.mode].label
        if not self.sandbox:
            return label
        sandbox = "sandbox + network" if self.sandbox.network else "sandbox"
        return sandbox if self.permissions.mode == "default" else f"{label}, {sandbox}"
