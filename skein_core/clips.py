"""Shortening text to a line or a page."""

from collections.abc import Sequence

from skein_core.state import State

MAX_RESULT = 16_000  # characters


def limit(state: State) -> int:
    """The longest page that a tool should give: about a tenth of a small window."""
    return min(MAX_RESULT, state.window * 2 // 5)


def lines_of(text: str, size: int) -> list[str]:
    """Lines of at most `size` characters, which join to `text` again."""
    *ended, last = text.split("\n")
    lines = [f"{line}\n" for line in ended] + [last]
    return [line[at : at + size] for line in lines for at in range(0, len(line), size)]


def one_line(text: str, size: int) -> str:
    line = " ".join(text[: size * 4].split())
    return line if len(line) <= size else line[: size - 1] + "…"


def listing(names: Sequence[str], most: int = 20) -> str:
    more = f" (+{len(names) - most})" if len(names) > most else ""
    return ", ".join(one_line(name, 120) for name in names[:most]) + more


def quoted(command: str) -> str:
    return f"`{one_line(command, 120)}`"


def full_names(tests: tuple[str, ...], most: int) -> str:
    """Of tests. A long one loses its middle, since the file comes first and the title last."""
    cut = (name if len(name) <= 120 else f"{name[:39]}…{name[-80:]}" for name in tests)
    return listing(tuple(cut), most)
