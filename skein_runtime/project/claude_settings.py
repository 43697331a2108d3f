"""Reading the hooks and rules of Claude Code's `settings.json`.

The file is another program's, so what Skein cannot use is left out, and named in one warning. A
guard is never just left out: the user is asked about each call that it may have been meant for.
"""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

import msgspec
from attrs import evolve
from msgspec import Meta, Struct, field

from skein_core import prompts
from skein_runtime.errors import SkeinError
from skein_runtime.extensions.instructions import Warn
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project import claude_rules
from skein_runtime.project.guards import Guard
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
TIMEOUT = 600  # seconds, where a hook names none
_SHORTER_TIMEOUTS = {"UserPromptSubmit": 30, "SessionEnd": 5}  # since the user waits for these
MAY_GUARD = re.compile(r"(?i)deny|\bask\b|disallowed|pre_?tool_?use")  # of a file's text


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    background: bool = field(default=False, name="async")
    condition: str | None = field(default=None, name="if")


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class _Settings(Struct):
    permissions: dict[str, Any] = {}
    hooks: dict[str, Any] = {}
    off: bool = field(default=False, name="disableAllHooks")


_SPELLINGS = {
    name.lower(): name
    for name in (*EVENTS, "permissions", "deny", "ask", "hooks", "matcher", "type", "command", "if")
}


def parse(text: str, path: Path, base: Path, own: bool, warn: Warn) -> Part:
    try:
        document = json.loads(text, object_pairs_hook=_object) if text.strip() else {}
        settings = msgspec.convert(document, _Settings)
        rules = {
            kind: msgspec.convert(settings.permissions.get(kind) or [], list[str])
            for kind in ("deny", "ask")
        }
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise SkeinError(f"Cannot use {path}: {error}.") from None
    unused = [
        key for key in document if key not in ("$schema", *_Settings.__struct_encode_fields__)
    ]
    unused += [f"permissions.{k}" for k, v in settings.permissions.items() if k not in rules and v]
    if misplaced := next((key for key in unused if MAY_GUARD.search(key)), None):
        raise SkeinError(
            f"Cannot use {path}: `{misplaced}` would guard nothing there. Rules go into "
            "permissions.deny or permissions.ask, and hooks into hooks.PreToolUse."
        )
    reader = _Reader(path, base, path.parent if own else base, unused)
    for kind, texts in rules.items():
        for each in texts:
            reader.add_rule(each, refuses=kind == "deny")
    hooks = () if settings.off else tuple(reader.hooks(settings.hooks))
    if unused:
        warn(f"Of {path}, Skein does not use: {', '.join(dict.fromkeys(unused))}.")
    return Part(path, base, own, deny=(*reader.deny,), guards=(*reader.guards,), hooks=hooks)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With the keys that Skein uses in their usual spelling. None may hide an earlier one."""
    found: dict[str, Any] = {}
    for typed, value in pairs:
        key = _SPELLINGS.get(re.sub(r"[\s_-]", "", typed).lower(), typed)
        if key in found and key in _SPELLINGS.values():
            raise ValueError(f"the key `{typed}` is given twice")
        found[key] = value
    return found


class _Reader:
    def __init__(self, path: Path, base: Path, anchor: Path, unused: list[str]) -> None:
        self._path, self._base, self._anchor, self._unused = path, base, anchor, unused
        self.deny: list[DenyRule] = []
        self.guards: list[Guard] = []

    def add_rule(self, text: str, refuses: bool) -> None:
        try:
            condition = claude_rules.condition(text, self._anchor, self._base)
        except claude_rules.Unsupported as doubt:
            why = f"Skein cannot follow the rule `{text}` in {self._path}."
            self._unused.append(f"the rule {text}, so it asks in its place")
            return self.guards.append(Guard.asking_about(doubt.tools, why))
        if condition is None:
            self._unused.append(f"the rule {text}")
        elif not refuses:
            self.guards.append(Guard(condition, False, f"The rule `{text}` has you asked."))
        elif condition.parameter or condition.rule.tools in claude_rules.WITHOUT_DENY_RULES:
            self.guards.append(Guard(condition, True, prompts.IS_DENIED.format(rule=text)))
        else:
            self.deny.append(condition.rule)

    def hooks(self, events: dict[str, Any]) -> Iterator[Hook]:
        for event, groups in events.items():
            if event not in EVENTS:
                self._unused.append(f"hooks.{event}")
                continue
            for entry in groups if isinstance(groups, list) else [groups]:
                try:
                    group = msgspec.convert(entry, _Group)
                    matcher = "" if group.matcher in (None, "*") else str(group.matcher)
                    matcher = normalize("NFKC", matcher).strip()
                    re.compile(matcher)
                except (msgspec.ValidationError, re.error) as error:
                    yield from self._instead(Hook(event, "", "", TIMEOUT), f"an entry ({error})")
                    continue
                blank, start = Hook(event, matcher, "", TIMEOUT), re.split(r"\W", matcher)[0]
                if claude_rules.is_a_tool(start) and not blank.fits(start):  # as `Bash(rm *)` is
                    what = f"a matcher that fits no tool ({matcher})"
                    yield from self._instead(evolve(blank, matcher=start), what)
                for each in group.hooks:
                    yield from self._hook(blank, each)

    def _hook(self, blank: Hook, entry: dict[str, Any]) -> Iterator[Hook]:
        try:
            handler = msgspec.convert(entry, _Handler)
        except msgspec.ValidationError as error:
            yield from self._instead(blank, f"a hook ({error})")
            return
        if handler.condition and "Tool" in blank.event:
            try:
                found = claude_rules.condition(handler.condition, self._anchor, self._base)
            except claude_rules.Unsupported:
                yield from self._instead(blank, f"a hook with `if` {handler.condition}")
                return
            if found is None:  # it is about a tool that Skein lacks
                return
            blank = evolve(blank, condition=found)
        if handler.type.lower() != "command" or not handler.command.strip():
            yield from self._instead(blank, f"a hook of type {handler.type} with no command")
        elif handler.condition and not blank.condition:
            self._unused.append(f"a hook with `if`, in hooks.{blank.event}")
        elif blank.event in _OCCASIONS and not any(map(blank.fits, _OCCASIONS[blank.event])):
            self._unused.append(f"hooks.{blank.event} for {blank.matcher}")
        else:
            command = _as_a_line(handler)
            timeout = handler.timeout or _SHORTER_TIMEOUTS.get(blank.event, TIMEOUT)
            yield evolve(blank, command=command, timeout=timeout, background=handler.background)

    def _instead(self, hook: Hook, what: str) -> Iterator[Hook]:
        self._unused.append(f"{what}, in hooks.{hook.event}")
        if hook.event == "PreToolUse":
            yield evolve(hook, problem=f"Skein cannot use {what}, in {self._path.name}.")


def _as_a_line(handler: _Handler) -> str:
    """With `args`, the command is a program, and no shell reads its words."""
    if handler.args is None:
        return handler.command
    line = " ".join(f"'{shlex.quote(w + ' ')[1:-2]}'" for w in (handler.command, *handler.args))
    return line.replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
