"""Reading the hooks and deny rules of Claude Code's `settings.json`.

The file is another program's, so what Skein cannot use is left out, and named in one warning.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from attrs import evolve
from msgspec import Meta, Struct, field

from skein_runtime.errors import SkeinError
from skein_runtime.extensions.instructions import Warn
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project.parts import Hook, Part

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"),
    *("Notification", "Stop", "SessionEnd"),
)
_OCCASIONS = {  # the only ones that Skein has of these events
    "SessionStart": ("startup", "resume"),
    "Notification": ("permission_prompt",),
    "SessionEnd": ("other",),
}
TIMEOUT = 60  # seconds, where a hook names none
_TOOLS = {
    "bash": "bash",
    "read": "read",
    "grep": "grep",
    "glob": "list",
    "ls": "list",
    "edit": "edit",
    "multiedit": "edit",
    "write": "write",
    "webfetch": "fetch",
}
_RULE = re.compile(r"\s*([\w*-]+)(?:\((.*)\))?\s*", re.DOTALL)


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    timeout: Annotated[float, Meta(gt=0)] = TIMEOUT
    background: bool = field(default=False, name="async")


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class _Settings(Struct):
    permissions: dict[str, Any] = {}
    hooks: dict[str, Any] = {}
    off: bool = field(default=False, name="disableAllHooks")


def parse(text: str, path: Path, base: Path, own: bool, warn: Warn) -> Part:
    try:
        document = json.loads(text) if text.strip() else {}
        settings = msgspec.convert(document, _Settings)
        rules = msgspec.convert(settings.permissions.get("deny", []), list[str])
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise SkeinError(f"Cannot use {path}: {error}.") from None
    known = ("$schema", "permissions", "hooks", "disableAllHooks")
    unused = [key for key in document if key not in known]
    unused += [f"permissions.{k}" for k, v in settings.permissions.items() if k != "deny" and v]
    deny = tuple(_deny_rules(rules, path.parent if own else base, base, unused))
    hooks = () if settings.off else tuple(_hooks(settings.hooks, unused))
    if unused:
        warn(f"Of {path}, Skein does not use: {', '.join(dict.fromkeys(unused))}.")
    return Part(path, base, own, deny=deny, hooks=hooks)


def _deny_rules(
    rules: list[str], anchor: Path, base: Path, unused: list[str]
) -> Iterator[DenyRule]:
    for text in rules:
        try:
            yield evolve(DenyRule.parse(_translated(text, anchor), base), text=text)
        except SkeinError:
            unused.append(f"the deny rule {text}")


def _translated(rule: str, anchor: Path) -> str:
    """In Skein's form, or "" where Skein has no such tool."""
    if not (parts := _RULE.fullmatch(rule)):
        return ""
    name, pattern = parts[1].lower(), parts[2] or "*"
    if name.startswith("mcp__"):  # a server's name alone stands for all of its tools
        return f"{name}__*:*" if name.count("__") == 1 else f"{name}:*"
    match tool := _TOOLS.get(name):
        case None:
            return ""
        case "bash":  # only * is special there, and a last :* is the older way to write " *"
            pattern = re.sub(r"[?[]", r"[\g<0>]", re.sub(r":\*\Z", " *", pattern))
        case "fetch":
            pattern = pattern.removeprefix("domain:")
        case _ if pattern.startswith("/"):  # only a path with two slashes is absolute
            pattern = pattern[1:] if pattern.startswith("//") else f"{anchor}{pattern}"
    return f"{tool}:{pattern}"


def _hooks(events: dict[str, Any], unused: list[str]) -> Iterator[Hook]:
    for event, groups in events.items():
        if event not in EVENTS:
            unused.append(f"hooks.{event}")
            continue
        for entry in groups if isinstance(groups, list) else [groups]:
            try:
                yield from _of_group(event, msgspec.convert(entry, _Group), unused)
            except (msgspec.ValidationError, re.error) as error:
                unused.append(f"an entry of hooks.{event} ({error})")


def _of_group(event: str, group: _Group, unused: list[str]) -> Iterator[Hook]:
    matcher = "" if group.matcher in (None, "*") else str(group.matcher)
    re.compile(matcher)
    for entry in group.hooks:
        handler = msgspec.convert(entry, _Handler)
        hook = Hook(event, matcher, handler.command, handler.timeout, handler.background)
        if handler.type != "command" or not handler.command.strip():
            unused.append(f"a hook of type {handler.type} with no command, in hooks.{event}")
        elif changing := sorted({"if", "args"} & entry.keys()):  # it would not run as it is meant
            unused.append(f"a hook with `{changing[0]}`, in hooks.{event}")
        elif event in _OCCASIONS and not any(map(hook.fits, _OCCASIONS[event])):
            unused.append(f"hooks.{event} for {matcher}")
        else:
            yield hook
