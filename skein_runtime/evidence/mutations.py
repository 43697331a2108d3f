"""Small changes to a line of code that keep it valid, and that a good test would notice."""

import re
from collections.abc import Iterator

from attrs import frozen

from skein_runtime.evidence.source import Source

_OPPOSITES = (
    ("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("&&", "||"), ("and", "or"),
    ("+", "-"), ("+=", "-="), ("True", "False"), ("true", "false"), ("is", "is not"),
)  # fmt: skip
_INSTEAD = dict(_OPPOSITES) | {other: one for one, other in _OPPOSITES} | {"*": "+"}
_TOKEN = re.compile(
    r"(?<= )(?:is not|is|and|or|[=!]==?|[<>+-]=?|&&|\|\||\*)(?= )|\b(?:[Tt]rue|[Ff]alse)\b"
    r"|(?<![\w.])(?:0|[1-9]\d{0,8})(?![\w.])|\0+|\breturn(?= +(?!None\b|nil\b|undefined\b)[^\s;])"
)
_RETURN_NOTHING = {"python": "return None;", "js": "return void 0 &&", "ruby": "return nil;"}
_RETURN_NOTHING["ts"] = _RETURN_NOTHING["js"]
# A call, or an assignment to a field, that fills an indented line.
_STATEMENT = re.compile(
    r"[ \t]+(?!return|throw|super)(\w[\w.>:-]*\(.*\)|\w+(?:\.|->|\[)\S* \S?= .*[^,({\[]);?"
)
_NEVER = {"python": "if False: ", "ruby": "false && "} | dict.fromkeys(
    ("js", "ts", "c", "java"), "if (0 > 1) "
)
_IN_BRACES = ("go", "rust")


@frozen
class Mutation:
    cut: slice  # of the source's text
    text: str
    what: str


def mutations_of(source: Source, number: int) -> Iterator[Mutation]:
    """Of one line. They do not overlap, and hold none of the file's own text but operators."""
    line, start = source.line(number), source.starts[number]
    found = [_mutation(source, start, token) for token in _TOKEN.finditer(line)]
    if any(found):
        yield from filter(None, found)
    elif (statement := _STATEMENT.fullmatch(line)) and line.count("(") == line.count(")"):
        first, what = start + statement.start(1), "if this line does not run"
        if source.family in _NEVER:
            yield Mutation(slice(first, first), _NEVER[source.family], what)
        elif source.family in _IN_BRACES:
            yield Mutation(slice(first, start + len(line)), "", what)


def _mutation(source: Source, start: int, found: re.Match[str]) -> Mutation | None:
    token, cut = found[0], slice(start + found.start(), start + found.end())
    if token == "return":
        nothing = _RETURN_NOTHING.get(source.family)
        return Mutation(cut, nothing, "if this returns nothing") if nothing else None
    if token.isdigit():
        return Mutation(cut, "2" if token == "1" else "1", "another number")
    if token[0] == "\0":
        opening = re.match(r"""[a-zA-Z]*("(?!"")|`|'(?!'')(?!\\?.'))""", source.text[cut])
        after = cut.start + opening.end() if opening else 0
        return Mutation(slice(after, after), "X", "another string") if opening else None
    if token in ("+", "+=") and "\0" in found.string:  # joining strings has no opposite
        return None
    return Mutation(cut, _INSTEAD[token], f"`{_INSTEAD[token]}` for `{token}`")
