"""A unified diff as rows of a terminal: line numbers, coloured signs and highlighted code."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from attrs import frozen
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from rich.cells import chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from skein_runtime.evidence.languages import language_of

PIECE = 100  # lines of a long diff that are laid out at a time
LONGEST_HIGHLIGHTED = 400  # characters of a line; some lexers take quadratic time
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
# Red and green stand for the change. Yellow is too pale on light themes, and blue too dark on dark.
_TOKENS = {
    Keyword: "magenta",
    Operator.Word: "magenta",
    Name.Tag: "magenta",
    Name.Function: "bold",
    Name.Class: "bold",
    String: "cyan",
    Number: "cyan",
    Comment: "italic",
}
_NOTES = {"! ": "bold reverse yellow", "? ": "yellow", "✓ ": "italic green"}  # by `marks.SIGNS`
_SIGNS = {"+": "green", "-": "red"}


@frozen
class Line:
    sign: str  # "+", "-" or " "; empty for a note between the lines of the file
    text: str
    number: int = 0
    file: str = ""


def lines_of(diff: str, file: str = "") -> Iterator[Line]:
    """Without the headers. A hunk's counts tell them from a changed line that looks like one."""
    old = new = old_left = new_left = 0
    for row in diff.removesuffix("\n").split("\n"):
        sign = row[:1]
        if sign in ("+", "-", " ") and (old_left > 0 or new_left > 0):
            yield Line(sign, row[1:], old if sign == "-" else new, file)
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(row):
            if old or new:  # it is not the first
                yield Line("", "⋮")
            old, old_left, new, new_left = map(int, hunk.groups("1"))
        elif row.startswith(("--- ", "+++ ")):
            file = row[4:].strip('"')
        else:
            yield Line("", row)


def counts(diff: str) -> Text:
    """The lines added and removed, or nothing if it shows none."""
    signs = Counter(line.sign for line in lines_of(diff))
    parts = ((f" {sign}{signs[sign]}", colour) for sign, colour in _SIGNS.items())
    return Text.assemble(*parts) if signs.keys() & _SIGNS else Text()


def painted(diff: str) -> "Diff":
    lines = list(lines_of(diff))
    return Diff(lines, _digits(lines))


def in_pieces(diff: str, file: str) -> list["Diff"]:
    """A pane lays out only the entries in view, so a long diff opens as fast as a short one."""
    lines = list(lines_of(diff, file))
    digits = _digits(lines)
    return [Diff(lines[at : at + PIECE], digits) for at in range(0, len(lines), PIECE)]


def _digits(lines: Sequence[Line]) -> int:
    return len(str(max((line.number for line in lines), default=0)))


@frozen
class Diff:
    lines: Sequence[Line]
    digits: int  # the room for a line number

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(options.max_width - self.digits - 3, 2)
        for is_code, group in groupby(self.lines, lambda line: bool(line.sign)):
            lines = list(group)
            if not is_code:
                yield from (Text(line.text, _NOTES.get(line.text[:2], "dim")) for line in lines)
                continue
            # Removed lines stay plain red, so that the eye never takes them for the file's code.
            kept = iter(_highlighted([line for line in lines if line.sign != "-"]))
            for line in lines:
                code = Text(line.text) if line.sign == "-" else next(kept)
                colour = code.style = _SIGNS.get(line.sign, "")
                number = str(line.number)
                for row in _chopped(code, width):
                    margin = (f"{number:>{self.digits}} ", colour or "dim")
                    yield Text.assemble(
                        margin, (line.sign, colour and f"reverse {colour}"), " ", row
                    )
                    number = ""


def _chopped(code: Text, width: int) -> Sequence[Text]:
    """Not wrapped between words, which would lose the spaces there."""
    code.expand_tabs(4)
    return list(code.divide([*accumulate(map(len, chop_cells(code.plain, width)[:-1]))]))


def _highlighted(lines: Sequence[Line]) -> Sequence[Text]:
    """Neighbours are lexed together, since a string or a comment may span them."""
    language = language_of(lines[0].file) if lines else None
    if not language or any(len(line.text) > LONGEST_HIGHLIGHTED for line in lines):
        return [Text(line.text) for line in lines]
    source = "".join(f"{line.text}\n" for line in lines)
    code = Text(source)  # only styles come from the lexer, so that none can lose a character
    at = 0
    for _, token, text in get_lexer_by_name(language).get_tokens_unprocessed(source):
        if style := next((style for kind, style in _TOKENS.items() if token in kind), None):
            code.stylize(style, at, at + len(text))
        at += len(text)
    return list(code.split("\n", allow_blank=True))
