"""The patches that OpenAI's models write: reading one, and fitting its hunks to a text."""

import re
from collections.abc import Callable, Iterator
from typing import Literal
from unicodedata import normalize

from attrs import Factory, define

from skein_runtime.errors import Refusal

_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*?)\s*")
_MOVE = re.compile(r"\*\*\* Move to: *(\S.*?)\s*")
_HEADER = re.compile(r"@@(?: -[\d,]+ \+[\d,]+ @@)?(.*)")  # a unified diff's numbers mean nothing
_BOM = "\ufeff"


@define
class Hunk:
    headers: list[str] = Factory(list)  # lines that come before it, such as a class's first
    rows: list[str] = Factory(list)  # each starts with a space, - or +
    is_at_end: bool = False
    blanks: int = 0  # empty lines after `rows`, which count only if another row follows

    def side(self, sign: Literal["-", "+"]) -> list[str]:
        return [row[1:] for row in self.rows if row[0] in (" ", sign)]


@define
class Section:
    action: str  # Add, Update or Delete
    path: str
    moves_to: str = ""
    hunks: list[Hunk] = Factory(list)  # a new file has one

    def text(self, sign: Literal["-", "+"]) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side(sign))


class Misfit(Exception):
    def __init__(self, number: int, problem: str) -> None:
        self.number, self.problem = number, problem  # the hunk's, from 1


ABSENT = "is not in the file"
OUT_OF_ORDER = "stands before its @@ line or the hunk before it. Give hunks in the file's order"
NO_HEADER = "has a line after @@ that is not in the file"
ELSEWHERE = "is not inside the block that its @@ line opens"
AMBIGUOUS = "fits more than one place. Add lines around it, or name its function after @@"


def parse(patch: str) -> list[Section]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise Refusal("A patch starts with `*** Begin Patch` and ends with `*** End Patch`.")
    sections: list[Section] = []
    for number, line in enumerate(lines[1:-1], 2):
        if found := _FILE.fullmatch(line):
            sections.append(Section(found[1], found[2]))
        elif not (sections and _add_line(sections[-1], line)) and line.strip():
            raise Refusal(
                f"Line {number} of the patch has no place there: {line[:80]!r}. A new file's lines "
                "start with +, and a hunk's with a space, - or +."
            )
    for section in sections:
        section.hunks = [hunk for hunk in section.hunks if hunk.rows]
    if not sections:
        raise Refusal("The patch names no file.")
    return sections


def _add_line(section: Section, line: str) -> bool:
    """False if it does not belong to such a section."""
    hunks, is_update = section.hunks, section.action == "Update"
    if is_update and not hunks and (move := _MOVE.fullmatch(line)):
        section.moves_to = move[1]
    elif is_update and (header := _HEADER.fullmatch(line)):
        if not hunks or hunks[-1].rows:
            hunks.append(Hunk())
        hunks[-1].headers += filter(None, [header[1].strip()])
    elif is_update and hunks and line.rstrip() == "*** End of File":
        hunks[-1].is_at_end = True
    elif line[:1] in {"Add": ("+",), "Update": ("+", "-", " "), "Delete": ()}[section.action]:
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].rows += ["+" if section.action == "Add" else " "] * hunks[-1].blanks + [line]
        hunks[-1].blanks = 0
    elif hunks and not line:
        hunks[-1].blanks += 1
    else:
        return False
    return True


def applied(hunks: list[Hunk], text: str) -> str:
    """Lines that stay keep every byte, and a new one ends as the line before it does."""
    bom, text = (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    is_open = bool(lines) and not text.endswith("\n")
    if is_open:
        lines[-1] += ending
    result: list[str] = []
    done = 0
    for hunk, place in zip(hunks, _places(hunks, lines), strict=True):
        result += lines[done:place]
        done = place
        for row in hunk.rows:
            if row[0] == "+":
                is_crlf = lines[max(done - 1, 0)].endswith("\r\n") if lines else False
                result.append(row[1:] + ("\r\n" if is_crlf else "\n"))
            else:
                result += lines[done : done + 1] if row[0] == " " else []
                done += 1
    whole = bom + "".join(result + lines[done:])
    return re.sub(r"\r?\n\Z", "", whole) if is_open else whole


def _exactly(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def _as_it_looks(line: str) -> str:
    """As the model saw it. Indentation still counts, since it can change what code means."""
    return normalize("NFC", line.encode(errors="surrogateescape").decode(errors="replace")).rstrip()


def _places(hunks: list[Hunk], lines: list[str]) -> list[int]:
    """Each takes the first place after the one before it. It may have no second place."""
    finders = [_finder(lines, key) for key in (_exactly, _as_it_looks)]
    places: list[int] = []
    start, rival_end = 0, None
    for number, hunk in enumerate(hunks, 1):
        old, header = hunk.side("-"), _header_line(hunk, lines, start)
        if hunk.headers and header is None:
            raise Misfit(number, NO_HEADER)
        start = max(start, header or 0)
        if not old:  # only new lines
            found = iter([len(lines) if header is None or hunk.is_at_end else header + 1])
        elif hunk.is_at_end:
            found = _first_that_finds(finders, old, max(start, len(lines) - len(old)))
        else:
            found = _first_that_finds(finders, old, start)
        if (place := next(found, None)) is None or place < start:
            is_earlier = next(_first_that_finds(finders, old, 0), start) < start
            raise Misfit(number, OUT_OF_ORDER if is_earlier else ABSENT)
        if header is not None and old and _has_left_the_block(lines[header:place]):
            raise Misfit(number, ELSEWHERE)
        if rival_end is not None and rival_end <= place:
            raise Misfit(number - 1, AMBIGUOUS)
        rival = next(found, None) if header is None else None
        rival_end = None if rival is None else rival + len(old)
        places.append(place)
        start = place + len(old)
    if rival_end is not None:
        raise Misfit(len(hunks), AMBIGUOUS)
    return places


def _header_line(hunk: Hunk, lines: list[str], start: int) -> int | None:
    """Where the last of its headers stands. A header may be just the start of its line."""
    found = None
    for header in hunk.headers:
        pattern = re.compile(rf"[ \t]*{re.escape(header)}(?!(?<=\w)\w)")
        fitting = [number for number, line in enumerate(lines) if pattern.match(line)]
        later = (n for n in fitting if n >= (start if found is None else found + 1))
        # Two hunks in one function both name it.
        if (found := next(later, fitting[-1] if fitting and found is None else None)) is None:
            break
    return found


def _has_left_the_block(lines: list[str]) -> bool:
    """Whether the first line opens an indented block, and a later one starts something else."""
    code = [line for line in lines if line.strip() and line.lstrip()[0] not in ")]}#/"]
    depths = [len(line) - len(line.lstrip()) for line in code]
    return len(depths) > 2 and depths[1] > depths[0] >= min(depths[2:])


_Finder = Callable[[list[str], int], Iterator[int]]


def _finder(lines: list[str], key: Callable[[str], str]) -> _Finder:
    keys = [*map(key, lines)]
    text = "\n".join(["", *keys, ""])

    def find(wanted: list[str], start: int) -> Iterator[int]:
        piece = "\n".join(["", *map(key, wanted), ""])
        at = sum(map(len, keys[:start])) + start
        while (at := text.find(piece, at)) >= 0:
            yield text.count("\n", 0, at)
            at += 1

    return find


def _first_that_finds(finders: list[_Finder], wanted: list[str], start: int) -> Iterator[int]:
    finding = (find for find in finders if next(find(wanted, start), None) is not None)
    return next(finding, finders[0])(wanted, start)
