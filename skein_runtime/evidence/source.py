"""A file of code without its comments, imports and types, which no test could notice."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, takewhile

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

from skein_runtime.evidence.languages import language_of

IN_STRING = "\0"  # stands for each character of a string in `Source.masked`

_FAMILIES = {"javascript": "js", "jsx": "js", "typescript": "ts", "tsx": "ts", "cpp": "c"}
_ITEM = r".*(?:\n(?:[ \t})\]|&>].*)?)*"  # the rest of one that starts in the first column
_JS_IMPORTS = (
    r"^import\b[^;\0]*\0.*|^export (?:type )?(?:\*|\{[^}]*\}).*"
    r"|^(?:const|let|var) .*= require\(\0+\);?[ ]*$"
    r"|\b(?:const|let|var)\b"
)
# What each pattern matches is left out or, where it has groups, only those.
_NO_BEHAVIOUR = {
    "python": (
        r"^[ \t]*(?:from \S+ )?import (?:\([^)]*\)|.*)|^__all__\b[^\[(]*[\[(][^\])]*[\])]"
        rf"|^if (?:\w+\.)?TYPE_CHECKING:{_ITEM}|^(?:type \w+.*|\w+: (?:\w+\.)?TypeAlias) ={_ITEM}"
        r"|^\w+ = (?:\w+\.)?(?:TypeVar|ParamSpec)\(.*|->[^:]*(?=:)"
        r"|^[ \t]*@(?:\w+\.)?overload\b(?s:.{0,2000}?):\s*(?:\.\.\.|pass)[ \t]*$"
        r"|^[ \t]*@(?:\w+\.)?(?:override|final)$"
        r"|(\b(?<!\.)(?:t\.|typing\.)?cast\((?:\0+|[\w.]+(?:\[[^\n(]*\])?), ).*(\))[ \t]*$"
    ),
    "js": _JS_IMPORTS,
    "ts": (
        rf"{_JS_IMPORTS}|^(?:export )?(?:declare |interface |type \w){_ITEM}"
        r"|\b(?:as|satisfies) [\w.]+(?:<[^>\n]*>)?(?:\[\])*"
        r"|(?<=\w)<[\w ,.|\[\]=]+>|(?<=[\w)\]])!(?!=)"
        r"|\b(?:readonly|private|protected|public|override)(?= \w)"
    ),
    "go": r"^import (?:\([^)]*\)|.*)",
    "rust": (
        r"^[ \t]*(?:pub(?:\(\w+\))? )?(?:use [^;]*|mod \w+);|\bpub\b(?:\(\w+\))?|\bconst(?= fn)"
        r"|#!?\[(?:allow|warn|deny|forbid|expect|inline|cold|must_use|doc|deprecated|track_caller)\b[^\]]*\]"
    ),
    "c": r"^[ \t]*#[ \t]*include.*|\bconst\b",
    "java": r"^import .*|\bfinal\b|@(?:Override|SuppressWarnings|Deprecated).*",
    "kotlin": r"^import .*",
    "ruby": r"^require(?:_relative)? .*",
}  # fmt: skip
# Without semicolons, and without a comma that ends the last line of a list.
_WORD = re.compile(r"\0+|\w+|,(?![ \t]*\n\s*[)\]}])|[^\s\0;,]")
_SIGNS = re.compile(r"=>|[=!<>]=+|\?[.?]|\?(?!:)|[][(){}<>,=:;\n]|\b(?:lambda|case)\b")
_VARIABLE = {
    "python": re.compile(r"[ \t]*(?!(?:else|try|finally|except)$)[\w.]+"),
    "ts": re.compile(r".*\b(?:const|let|var) \w+|.*\)"),  # or what a function returns
}


class Source:
    """Blanks take the place of what is left out, so that all positions stay those of the file."""

    def __init__(self, path: str, content: bytes) -> None:
        self.content, self.text = content, content.decode(errors="surrogateescape")
        language = language_of(path) or "text"
        self.family = _FAMILIES.get(language, language)
        plain = self.text.replace("\r", " ").replace("\ufeff", "\n")
        masked = "".join(_masked(language, plain))
        left_out = [*_annotations(self.family, masked)]
        if pattern := _NO_BEHAVIOUR.get(self.family):
            for found in re.finditer(pattern, masked, re.MULTILINE):
                left_out += found.regs[1:] if found.lastindex else [found.span()]
        letters = list(masked)
        for start, end in left_out:
            letters[start:end] = _blank(masked[start:end])
        self.masked = "".join(letters)
        # Where each line starts, and last of all where the file ends.
        self.starts = [0, *accumulate(map(len, re.findall(r".*\n|.+", self.text)))]
        self.starts[0] = int(self.text.startswith("\ufeff"))

    def span(self, lines: range) -> slice:
        """Lines count from 0."""
        return slice(self.starts[lines.start], self.starts[lines.stop])

    def line(self, number: int) -> str:
        return self.masked[self.span(range(number, number + 1))].rstrip()

    def words(self, lines: range) -> list[str]:
        """Equal for code that differs only in its formatting."""
        span = self.span(lines)
        found = takewhile(
            lambda word: word.start() < span.stop, _WORD.finditer(self.masked, span.start)
        )
        return [re.sub(r"""\\?["'`]""", "", self.text[each.start() : each.end()]) for each in found]

    def in_bytes(self, span: slice) -> tuple[int, int]:
        if self._is_ascii:
            return span.start, span.stop
        start, end = (
            self.text[:at].encode(errors="surrogateescape") for at in (span.start, span.stop)
        )
        return len(start), len(end)

    @cached_property
    def _is_ascii(self) -> bool:
        return self.content.isascii()


def _masked(language: str, text: str) -> Iterator[str]:
    at, last = 0, ""  # the end of the last token, and the last sign of code
    for start, kind, token in get_lexer_by_name(language).get_tokens_unprocessed(text):
        if start < at or not text.startswith(token, start):  # a lexer has lost count
            continue
        yield text[at:start]
        at = start + len(token)
        is_code = kind in Comment.Preproc or kind in Comment.PreprocFile
        is_argument = language == "python" and last in tuple("([{,=+%")
        if (kind in String.Doc and not is_argument) or (kind in Comment and not is_code):
            yield _blank(token)
        else:
            last = token.strip()[-1:] or last
            yield IN_STRING * len(token) if kind in String else token
    yield text[at:]


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _annotations(family: str, code: str) -> Iterator[tuple[int, int]]:
    """Those of parameters and variables: from a colon up to where the type ends."""
    if family not in _VARIABLE:
        return
    brackets, waiting = [""], [0]  # the open ones, and in each the colons that are due otherwise
    start, depth, angles = None, 0, 0  # of the annotation that has begun
    for found in _SIGNS.finditer(code):
        sign, at = found[0], found.start()
        if start is not None and len(brackets) == depth:
            angles += (sign == "<") - (sign == ">")
            in_parameters, has_text = brackets[-1] == "(", bool(code[start + 1 : at].strip())
            ends = (",", ")", "=") if in_parameters else ("=", ";", "\n", "=>")
            if angles <= 0 and (sign in ends or (sign == "{" and has_text and not in_parameters)):
                if has_text:
                    yield start, at
                start = None
        if sign in ("(", "[", "{"):
            brackets.append(sign)
            waiting.append(0)
        elif sign in (")", "]", "}") and len(brackets) > 1:
            del brackets[-1], waiting[-1]
            start = start if len(brackets) >= depth else None
        elif sign in ("?", "lambda") or (sign == "case" and family == "ts"):
            waiting[-1] += 1
        elif sign == ":" and waiting[-1]:
            waiting[-1] -= 1
        elif sign == ":" and start is None and code[at + 1 : at + 2] != "=":
            before = code[code.rfind("\n", 0, at) + 1 : at]
            may_be_variable = family == "ts" or len(brackets) == 1
            if brackets[-1] == "(" or (may_be_variable and _VARIABLE[family].fullmatch(before)):
                start, depth, angles = at, len(brackets), 0
