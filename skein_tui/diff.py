"""A unified diff as rows of a terminal: line numbers, coloured signs and highlighted code."""

import keyword
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from attrs import frozen
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from rich.cells import cell_len, chop_cells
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
_WITH_BLOCK_COMMENTS = ("c", "cpp", "csharp", "go", "java", "javascript", "rust", "typescript")
_SIGNS = {"+": "green", "-": "red"}


@frozen
class Line:
    sign: str  # "+", "-" or " "; empty for a note between the lines of the file
    text: str
    number: int = 0
    file: str = ""


_BETWEEN_HUNKS = Line("", "⋮")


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
                yield _BETWEEN_HUNKS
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
    cuts = [0, *(at for at, line in enumerate(lines) if line == _BETWEEN_HUNKS), len(lines)]
    return [
        Diff(lines[at : min(at + PIECE, end)], digits)
        for start, end in pairwise(cuts)
        for at in range(start, end, PIECE)
    ]


def _digits(lines: Sequence[Line]) -> int:
    return len(str(max((line.number for line in lines), default=0)))


@frozen
class Diff:
    lines: Sequence[Line]
    digits: int  # the room for a line number

    @property
    def is_to_be_read(self) -> bool:
        return any(not line.sign and line.text.startswith("! ") for line in self.lines)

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
                for row in _wrapped(code, width):
                    margin = (f"{number:>{self.digits}} ", colour or "dim")
                    yield Text.assemble(
                        margin, (line.sign, colour and f"reverse {colour}"), " ", row
                    )
                    number = ""


def _wrapped(code: Text, width: int) -> Sequence[Text]:
    """Rich's own wrapping would lose the spaces at the end of a row, which matter in a diff."""
    code.expand_tabs(4)
    breaks, at, used = [], 0, 0
    for piece in _unbreakable(code.plain, width):
        if used and used + cell_len(piece) > width:
            breaks.append(at)
            used = 0
        at, used = at + len(piece), used + cell_len(piece)
    return list(code.divide(breaks))


def _unbreakable(line: str, width: int) -> Iterator[str]:
    """What stands between spaces. If that is too wide, its names; and a name only if it must be."""
    for run in re.findall(r"\S+|\s", line):
        if cell_len(run) <= width // 2:
            yield run
        else:
            for name in re.findall(r"\w+|.", run):
                yield from chop_cells(name, width)


def _opener(source: str, language: str) -> str:
    """The start of the docstring or comment in which a hunk begins, judged by the hunk alone."""
    if language != "python":
        is_inside = re.match(r"\s+\*[ \n]", source) or re.search(
            r"(?m)\*/$", source.partition("/*")[0]
        )
        return "/*\n" if is_inside and language in _WITH_BLOCK_COMMENTS else ""
    before, quotes, after = [*re.split("(\"\"\"|''')", source, maxsplit=1), "", ""][:3]
    if quotes and not re.match(r"[),]*(\s+#.*)?\n", after):  # text follows, so they open
        return ""
    if quotes and before.strip():
        opens = re.search(r"([:=(\[{,%+]|\breturn)(\s+#.*)?\s*[rbfuRBFU]{0,2}$", before)
        if not (opens or before.lstrip().startswith("#")):
            return quotes
    return (quotes or '"""') if _is_prose(before) else ""


def _is_prose(source: str) -> bool:
    """In Python, two names stand side by side only if one of them is a keyword."""
    for line in source.split("\n"):
        words = re.split("[#\"']", line)[0].split()
        is_name = (
            w.isidentifier()
            and not (keyword.iskeyword(w) or keyword.issoftkeyword(w) or w == "type")
            for w in words
        )
        if any(first and second for first, second in pairwise(is_name)):
            return True
    return False


def _highlighted(lines: Sequence[Line]) -> Sequence[Text]:
    """Neighbours are lexed together, since a string or a comment may span them."""
    language = language_of(lines[0].file) if lines else None
    if not language or any(len(line.text) > LONGEST_HIGHLIGHTED for line in lines):
        return [Text(line.text) for line in lines]
    source = "".join(f"{line.text}\n" for line in lines)
    code = Text(source)  # only styles come from the lexer, so that none can lose a character
    opener = _opener(source, language)
    at = -len(opener)
    for _, token, text in get_lexer_by_name(language).get_tokens_unprocessed(opener + source):
        if style := next((style for kind, style in _TOKENS.items() if token in kind), None):
            code.stylize(style, max(at, 0), max(at + len(text), 0))
        at += len(text)
    return list(code.split("\n", allow_blank=True))
