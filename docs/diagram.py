"""Writes the state diagram in architecture.md from the transition table."""

import re
from pathlib import Path

from skein_core.transitions import OPERATIONS, STATES, states_of

PAGE = Path(__file__).with_name("architecture.md")


def diagram() -> str:
    lines = ["stateDiagram-v2"] + [f"[*] --> {name}" for name in OPERATIONS["task"].first]
    for name in states_of("task"):
        row = STATES[name]
        ways = {target: ["move"] for target in row.successors}
        for first in row.successors[:1]:
            ways[first].insert(0, "text")
        if row.on_edit:
            ways[row.on_edit].append("edit")
        if row.on_failure:
            ways.setdefault(row.on_failure, []).append("check fails")
        lines += [f"{name} --> {target}: {', '.join(how)}" for target, how in ways.items()]
        lines += [] if row.successors else [f"{name} --> [*]"]
    return "```mermaid\n" + "\n    ".join(lines) + "\n```"


if __name__ == "__main__":
    PAGE.write_text(re.sub(r"(?s)```mermaid.*?```", diagram(), PAGE.read_text()))
