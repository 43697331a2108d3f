"""Rules about whole calls: those that ask, those on a parameter, and a hook's `if`."""

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attrs import frozen

from skein_runtime.errors import Refusal
from skein_runtime.permissions.deny import Denials, DenyRule
from skein_runtime.project import hook_names

_WRITERS = ("edit", "write", "append")


@frozen
class Condition:
    rule: DenyRule  # says which calls it is about
    parameter: str = ""  # as Claude Code names it. The rule's pattern is then for its value.

    def fits(self, tool: str, arguments: Mapping[str, Any], root: Path, widely: bool) -> bool:
        """`widely` holds a rule on files against commands and searches too, as a deny rule is."""
        rule = self.rule
        is_own = rule.binds(*_WRITERS if tool in _WRITERS else (tool,))
        if not (is_own or (widely and not self.parameter and tool in ("bash", "grep", *_WRITERS))):
            return False
        if self.parameter:
            given = hook_names.tool_input(tool, arguments, root).get(self.parameter)
            text = given if isinstance(given, str) else json.dumps(given).removesuffix(".0")
            return given is not None and fnmatchcase(text.lower(), rule.pattern.lower())
        (denials := Denials(root)).add([rule])
        try:
            if is_own and rule.pattern == "*":
                return True
            if tool == "bash":
                denials.check_command(str(arguments.get("command")))
            elif tool in (*_WRITERS, "read", "grep", "list"):
                path = root / Path(arguments.get("path") or ".").expanduser()
                denials.check_file(tool, path)
                return tool == "grep" and any(p.is_relative_to(path) for p in denials.unreadable())
            elif tool == "fetch":
                url = str(arguments.get("url"))
                denials.check_tool(
                    tool, urlsplit(url if "//" in url else f"//{url}").hostname or ""
                )
            else:
                denials.check_tool(tool, str(arguments.get("name")))
        except (Refusal, ValueError, TypeError, RuntimeError):
            return True
        return False


@frozen
class Guard:
    """It needs no trust, since it only restricts. No mode and no other rule gets around it."""

    condition: Condition
    refuses: bool  # or else the user is asked
    reason: str

    @classmethod
    def asking_about(cls, tools: str, reason: str) -> "Guard":
        return cls(Condition(DenyRule(reason, tools, "*", Path("/"))), False, reason)
