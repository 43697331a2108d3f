"""Skein's calls under the names that hooks know from Claude Code, and back."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FILE = {"path": "file_path"}
# Each tool's name there, and those of its arguments that differ.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "bash": (
        "Bash",
        {"background": "run_in_background", "outside_sandbox": "dangerouslyDisableSandbox"},
    ),
    "check": ("Bash", {}),
    "read": ("Read", _FILE),
    "edit": ("Edit", _FILE | {"old": "old_string", "new": "new_string", "all": "replace_all"}),
    "write": ("Write", _FILE),
    "append": ("Write", _FILE),
    "grep": ("Grep", {}),
    "list": ("Glob", {"glob": "pattern"}),
    "fetch": ("WebFetch", {}),
    "skill": ("Skill", {"name": "skill"}),
}


def tool_name(tool: str) -> str:
    return _TOOLS.get(tool, (tool, {}))[0]


def all_names(tool: str, arguments: Mapping[str, Any]) -> list[str]:
    """Those that a matcher may use for a call. It may be one file's part of a patch."""
    if tool not in ("edit", "write"):
        return [tool_name(tool)]
    is_notebook = str(arguments.get("path")).lower().endswith(".ipynb")
    return [tool_name(tool), "apply_patch", *(["NotebookEdit"] if is_notebook else [])]


def tool_input(tool: str, arguments: Mapping[str, Any], root: Path) -> dict[str, Any]:
    if tool not in _TOOLS:
        return dict(arguments)
    values = dict(arguments)
    if isinstance(path := values.get("path"), str):
        values["path"] = os.path.normpath(root / os.path.expanduser(path))
        if "NotebookEdit" in all_names(tool, values):
            values["notebook_path"] = values["path"]
    if isinstance(seconds := values.get("timeout"), int | float):
        values["timeout"] = seconds * 1000
    return {_TOOLS[tool][1].get(name, name): value for name, value in values.items()}


def arguments(tool: str, given: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """From a hook's `updatedInput`. `known` has the tool's own arguments as keys."""
    if tool not in _TOOLS:
        return dict(given)
    ours = {theirs: name for name, theirs in _TOOLS[tool][1].items()}
    values = {ours.get(name, name): value for name, value in given.items()}
    if isinstance(milliseconds := values.get("timeout"), int | float):
        values["timeout"] = milliseconds / 1000
    return {name: value for name, value in values.items() if name in known}
