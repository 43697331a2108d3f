"""How much of a long text the tape shows. Every clip is a share of one limit."""

from string import Template

from skein_core.state import State

MAX_RESULT = 16_000  # characters
LINE_SIZE = 400  # to `recall`, a longer line is several, so that it reaches every character


def limit(state: State) -> int:
    """The longest result that is shown whole: about a tenth of a small window."""
    return min(MAX_RESULT, state.window * 2 // 5)


def say(state: State, key: str, /, **values: object) -> str:
    """A phrase as the journal recorded it."""
    return Template(state.phrases[key]).safe_substitute(values)


def clip(state: State, text: str, size: int, source: int | None = None, head: float = 0.5) -> str:
    """The head and tail of `text`, with a pointer to the record `source` that holds all of it."""
    if len(text) <= size:
        return text
    start = int(size * head)
    end = len(text) - (size - start)
    # Cut between lines, unless a line is so long that this would cost much.
    start = max(text.rfind("\n", start * 3 // 4, start), 0) or start
    end = text.find("\n", end, end + size // 8) + 1 or end
    line = len(lines_of(text[: start + 1]))
    gap = say(state, "clip" if source else "clip.plain", count=end - start, id=source, line=line)
    return text[:start] + gap + text[end:]


def lines_of(text: str) -> list[str]:
    """Pieces that join to `text` again."""
    *ended, last = text.split("\n")
    lines = [f"{line}\n" for line in ended] + [last]
    return [line[at : at + LINE_SIZE] for line in lines for at in range(0, len(line), LINE_SIZE)]


def one_line(text: str, size: int) -> str:
    line = " ".join(text[: size * 4].split())
    return line if len(line) <= size else line[: size - 1] + "…"


def listing(names: tuple[str, ...], most: int = 20) -> str:
    more = f" (+{len(names) - most})" if len(names) > most else ""
    return ", ".join(one_line(name, 120) for name in names[:most]) + more
