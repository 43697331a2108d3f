"""Noticing that the user's repository went over to another branch. It is only ever read."""

import re
from contextlib import suppress
from pathlib import Path

from skein_core.events import Head
from skein_runtime.shell.commits import git_folder

# A line of HEAD's reflog. `git checkout -b` stays on its commit, and so changes no file.
_SWITCH = re.compile(r"^(\w+) (?!\1)\w+ .*> (\d+) \S+\tcheckout: (.*)$", re.MULTILINE)


def head_of(root: Path) -> Head | None:
    """None outside a repository."""
    if own := git_folder(root):
        with suppress(OSError):
            branch = (own / "HEAD").read_text(errors="replace").strip()
            return Head(branch.removeprefix("ref: refs/heads/"), _last_switch(own / "logs/HEAD"))
    return None


def _last_switch(reflog: Path) -> str:
    switches = _SWITCH.findall(reflog.read_text(errors="replace")) if reflog.is_file() else []
    return " ".join(switches[-1][1:]) if switches else ""


def switch_between(one: Head | None, other: Head | None) -> str:
    """Words for the switch that separates two moments, or nothing if there was none."""
    if one and other and one.branch != other.branch and one.switch != other.switch:
        return f"the branch changed from {one.branch} to {other.branch}"
    return ""
