"""The permission modes, in the order in which a key goes through them."""

from attrs import frozen

from skein_core.events import Mode
from skein_runtime.errors import SkeinError


@frozen
class Described:
    label: str  # for a status line
    meaning: str


MODES: dict[Mode, Described] = {
    "default": Described("default", "Edits run, and commands that may write are asked about."),
    "ask-edits": Described("ask before edits", "Each edit is asked about too, with its diff."),
    "read-only": Described("read only", "No edit, check or MCP tool runs; commands cannot write."),
    "allow-all": Described("allow all", "Nothing is asked about."),
}


def mode_named(name: str) -> Mode:
    """By its name or its label."""
    wanted = "-".join(name.lower().split())
    for mode, described in MODES.items():
        if wanted in (mode, described.label.replace(" ", "-")):
            return mode
    raise SkeinError(f"There is no mode {name!r}. Choose from {', '.join(MODES)}.")


def mode_after(mode: Mode) -> Mode:
    order = list(MODES)
    return order[(order.index(mode) + 1) % len(order)]
