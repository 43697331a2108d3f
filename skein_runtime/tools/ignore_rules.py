"""The rules of a `.gitignore`, applied as git applies them, but with no need of git.

pathspec would try each rule in turn with a regular expression that backtracks. That is several
times slower in a large folder, and a single hostile rule could hang Skein.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from attrs import frozen

from skein_core.rules.patterns import linear_regex

RULES_PER_REGEX = 200  # far below the size at which one is refused
MAX_RULE_LENGTH = 4096  # as of a path; a longer one is passed over

_CLASS = r"\[:(?:alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
_MEMBER = re.compile(rf"({_CLASS})|\\?(.)(?:-\\?(.))?", re.DOTALL)
_SET = rf"\[[!^]?+\]?+(?:{_CLASS}|\\.|[^\]\\])*+\]"
_TOKEN = re.compile(rf"(?<![^/])\*\*+/|\*+|{_SET}|\\.|.", re.DOTALL)
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+", re.DOTALL)
_IN_A_NAME = r"[^/\x00]"  # a NUL, which no name holds, marks the end of a folder's path


@frozen
class IgnoreRules:
    _groups: tuple[tuple[bool, Callable[[str], bool]], ...]  # whether it ignores; the last first

    @classmethod
    def read(cls, file: Path) -> "IgnoreRules":
        """A file that is missing or unreadable has no rules."""
        text = ""
        with suppress(OSError):
            if file.is_file():  # opening a pipe would hang
                text = file.read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1")
        return cls(tuple(_groups(text))[::-1])

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if no rule is about `path`, which counts from the rules' folder.

        The folders above `path` play no part: the caller does not enter an ignored one.
        """
        if not path.isascii():
            path = os.fsencode(path).decode("latin-1")  # git compares bytes
        if is_folder:
            path += "\0"
        for ignores, matches in self._groups:
            if matches(path):
                return ignores
        return None


def _groups(text: str) -> Iterator[tuple[bool, Callable[[str], bool]]]:
    """Neighbouring rules with the same effect become one regular expression."""
    lines = (line.removesuffix("\r") for line in text.split("\n") if not line.startswith("#"))
    rules = [found[0] for line in lines if (found := _WITHOUT_TRAILING_SPACES.match(line))]
    for is_exception, run in groupby(filter(None, rules), lambda rule: rule.startswith("!")):
        patterns = [each for rule in run if (each := _translated(rule.removeprefix("!")))]
        for start in range(0, len(patterns), RULES_PER_REGEX):
            either = "|".join(patterns[start : start + RULES_PER_REGEX])
            if matches := linear_regex(f"(?s)^(?:{either})$"):
                yield not is_exception, matches


def _translated(rule: str) -> str | None:
    """None for a malformed rule, which in git matches nothing."""
    glob = rule.removesuffix("/")
    if len(rule) > MAX_RULE_LENGTH:
        return None
    tokens = _TOKEN.findall(re.sub(r"/\*\*+\Z", "/**/*", glob).removeprefix("/"))
    if not tokens or "[" in tokens or "\\" in tokens:
        return None
    start = "" if "/" in glob else "(?:.*/)?"
    end = r"\x00" if rule.endswith("/") else r"\x00?"
    return start + "".join(map(_translated_token, tokens)) + end


def _translated_token(token: str) -> str:
    if token == "?":
        return _IN_A_NAME
    if token.startswith("*"):
        return "(?:.*/)?" if token.endswith("/") else f"{_IN_A_NAME}*"
    if token.startswith("["):
        is_negated = token[1] in "!^"
        members = "".join(map(_translated_member, _MEMBER.finditer(token[1 + is_negated : -1])))
        return f"[{_IN_A_NAME}{'--' if is_negated else '&&'}[{members}]]"
    return _escaped(token[-1])


def _translated_member(member: re.Match[str]) -> str:
    named_class, first, last = member.groups("")
    return named_class or f"{_escaped(first)}-{_escaped(max(first, last))}"


def _escaped(character: str) -> str:
    return f"\\x{ord(character):02x}"
