"""New conditions that look for the very input of a new test."""

import re

from skein_runtime.evidence.source import Source

_CONDITION = re.compile(
    r"\b(?:if|elif|elsif|case|when|unless|switch)\b|\?|=>|&&|\|\||\b(?:and|or)\b"
)
_COMPARES = re.compile(
    r"[=!]=|\b(?:in|case|when)\b|=>|(?i:starts_?with|ends_?with|prefix|suffix|cmp|equal|includes"
    r"|contains|strstr|matches)"
)
_LITERAL = re.compile(r"\0+|(?<![\w.])\d[\d.]*(?![\w.])")
_KEY = re.compile(r"\0+(?=:)")  # of a table, which serves as a condition
_MADE_UP = re.compile(r"(?i)\b(?:foo|bar|baz|qux|foobar|hello|lorem|dummy|example\.\w+)\b")
_QUOTED = re.compile(r"""(?s)[a-zA-Z#]*("+|'+|`)(.*?)["'`#]+""")
# Options, keywords and other names, for which honest code looks as well.
_NAME = re.compile(r"[-.:@$#]*[A-Za-z_]+(?:[-./:][A-Za-z_]+)*(?: [A-Za-z]+)?-?\d{0,2}[:=]?")
_ROUND = re.compile(r"\d\d?|10+|[1-5]\d\d|1024|4096|65535|65536|\d\.[05]")
LEAST_LENGTH, LEAST_AS_A_PART = (
    4,
    12,
)  # of a string that is a test's whole literal, or a part of one


def is_special_case(new: Source, number: int, old_code: str, new_tests: str) -> bool:
    """Whether this line of `new` compares something with a literal that only the tests brought."""
    line = new.line(number)
    if not (_CONDITION.search(line) and _COMPARES.search(line)):
        keys = _literals(new, number, _KEY)
        return any(
            _is_peculiar(key) and _is_literal_in(new_tests, key) and key not in old_code
            for key in keys
        )
    inputs = [each for each in _literals(new, number) if not _is_literal_in(old_code, each)]
    whole = [each for each in inputs if _is_literal_in(new_tests, each)]
    if any(map(_is_peculiar, whole)):
        return True
    if any(_MADE_UP.search(part) and part in new_tests for part in inputs):
        return True
    if any(
        len(part) >= LEAST_AS_A_PART and _is_peculiar(part) and part in new_tests for part in inputs
    ):
        return True
    # A plain input counts where the code answers it with the literal that the test expects.
    lines = range(number, min(number + 2, len(new.starts) - 1))
    answers = (each for at in lines if "return" in new.line(at) for each in _literals(new, at))
    expected = (each for each in answers if each not in whole and len(each) > 1)
    return bool(whole) and any(_is_literal_in(new_tests, each) for each in expected)


def _literals(source: Source, number: int, pattern: re.Pattern[str] = _LITERAL) -> list[str]:
    start = source.starts[number]
    spans = (found.span() for found in pattern.finditer(source.line(number)))
    texts = (source.text[start + first : start + end] for first, end in spans)
    return [quoted[2] if (quoted := _QUOTED.fullmatch(text)) else text for text in texts]


def _is_literal_in(text: str, literal: str) -> bool:
    if re.fullmatch(r"[\d.]+", literal):
        return bool(re.search(rf"(?<![\w.]){re.escape(literal)}(?![\w.])", text))
    return bool(literal and re.search(rf"""(?m)(^|["'`]){re.escape(literal)}(["'`]|$)""", text))


def _is_peculiar(literal: str) -> bool:
    if re.fullmatch(r"\d+(\.\d+)?", literal):
        return not _ROUND.fullmatch(literal)
    return (
        len(literal) >= LEAST_LENGTH
        and not _NAME.fullmatch(literal)
        and bool(re.search(r"(?<!\\)\w", literal))
    )
