"""Claude Code's rules, such as `Bash(git push *)`, in Skein's form."""

import re
from pathlib import Path

from attrs import evolve

from skein_runtime.errors import SkeinError
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project.guards import Condition

WITHOUT_DENY_RULES = ("*", "delegate", "skill")  # only a guard reaches all calls of these
_TOOLS = {
    **{name: name for name in ("*", "bash", "read", "grep", "edit", "write", "skill")},
    **dict.fromkeys(("glob", "ls"), "list"),
    **dict.fromkeys(("agent", "task"), "delegate"),
    "multiedit": "edit",
    "webfetch": "fetch",
}
_PARAMETERS = {  # those that Skein's tools have too
    "bash": ("run_in_background", "timeout", "dangerouslyDisableSandbox"),
    "read": ("offset", "limit"),
    "edit": ("replace_all",),
}
_RULE = re.compile(r"\s*([A-Za-z0-9_*-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_OTHER_PARAMETERS = ("command", "description", "file_path", "path", "url", "pattern", "prompt")


class Unsupported(Exception):
    def __init__(self, tools: str) -> None:
        self.tools = tools  # a glob of those that the rule may be meant for


def is_a_tool(name: str) -> bool:
    return name.lower() in _TOOLS


def condition(text: str, anchor: Path, base: Path) -> Condition | None:
    """None where Skein has no such tool. A path that starts with one slash is in `anchor`."""
    start = re.match(r"\s*(\w*)", text.lower())
    if not (parts := _RULE.fullmatch(text)):
        raise Unsupported(_TOOLS.get(start[1] if start else "", "*"))
    name, pattern = parts[1].lower(), (parts[2] or "").strip() or "*"
    if name.startswith("mcp__"):  # a server's name alone stands for all of its tools
        tool, pattern = f"{name}__*" if name.count("__") == 1 else name, "*"
    elif name == "notebookedit":
        tool, pattern = "edit", f"{pattern.removesuffix('*').removesuffix('.ipynb')}*.ipynb"
    elif not (tool := _TOOLS.get(name, "")):
        return None
    parameter, colon, value = map(str.strip, pattern.partition(":"))
    if colon and parameter in _PARAMETERS.get(tool, ()) and (value != "*" or "_" in parameter):
        return Condition(DenyRule(text, tool, value, base), parameter)
    is_about_a_field = colon and parameter in _OTHER_PARAMETERS and value != "*"
    if is_about_a_field or (tool in ("delegate", "*") and pattern != "*"):
        raise Unsupported(tool)
    try:
        rule = DenyRule.parse(f"{tool}:{_pattern(tool, pattern, anchor)}", base)
    except SkeinError:
        raise Unsupported(tool) from None
    return Condition(evolve(rule, text=text))


def _pattern(tool: str, pattern: str, anchor: Path) -> str:
    if tool in ("bash", "skill"):  # only * is special, and a last :* is the older way to write " *"
        pattern = re.sub(r":\*\Z", " *" if tool == "bash" else "*", " ".join(pattern.split()))
        return re.sub(r"[?[]", r"[\g<0>]", pattern)
    if tool == "fetch":
        return pattern.removeprefix("domain:").strip()
    if pattern.startswith("/"):  # only a path with two slashes is absolute
        return pattern[1:] if pattern.startswith("//") else f"{anchor}{pattern}"
    is_one_folder = re.fullmatch(r"(?!(\.\.?|~)/)[^/]+/\*\*", pattern)  # which holds at any depth
    return f"**/{pattern}" if is_one_folder else pattern
