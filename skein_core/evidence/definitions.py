"""The tests that a file defines, and what a change did to them. It reads source only roughly.

The result picks which tests to try. Whether they pass is always learnt by running them.
"""

import re
from collections import Counter
from itertools import pairwise

from attrs import frozen

# Where a test starts. The one group that takes part in a match holds the test's title.
_DEFINITION = "|".join(
    (
        r"^[ \t]*(?:async )?def (test\w*)",  # Python, Ruby
        r"^func ((?:Test|Example|Fuzz)\w*)\(",  # Go
        r"^[ \t]*#\[(?:\w+::)?r?test\b.*\n(?:[ \t]*#.*\n)*[^\n(]*?fn (\w+)",  # Rust
        r"^[ \t]*@\w*Test\b[^{]{0,400}?(?:void|fun) (\w+)",  # Java, Kotlin
        r"""^[ \t]*x?(?:it|test|specify)(?:\.\w+)*[ (]\s*["'`](.+?)["'`][, )]""",  # JS, Ruby
        r"^(?:TEST|TEST_F|TEST_P)\(\w+, *(\w+)",  # C++
    )
)
_DECORATOR = re.compile(r"[ \t]*(?:@|#\[)")
_ONLY_CLOSES = re.compile(r"[\])};,]*|end")
_IMPORT = re.compile(r"(?:import|from|use) |.*\brequire\(")
_SKIPS = re.compile(
    r"mark\.(?:skip|xfail)|\b[sS]kip(?:Test|If|Unless|Now|f)?\(|expectedFailure|\.(?:skip|todo)\b"
    r"|\bx(?:it|test|describe)\b|#\[ignore|@(?:Disabled|Ignore)\b"
)
_FOCUSES = re.compile(r"\b(?:it|test|describe)\.only\b")
_MAY_TURN_OFF = re.compile(r"(?i)skip|xfail|ignore|disabled|pending|todo|^return;?$|exit")


@frozen
class Difference:
    titles: tuple[str, ...]  # of the new and the changed tests
    old_titles: tuple[str, ...]
    dropped: tuple[str, ...]  # old tests that are gone, or were turned off
    rewritten: bool  # an old test may do something else now
    reworked: tuple[str, ...]  # which, unless lines outside the tests changed and it may be any


def compare(before: str, after: str) -> Difference:
    (old_rest, old), (new_rest, new) = _tests(before), _tests(after)
    changed = [title for title in new if new[title] != old.get(title)]
    edited = [title for title in changed if title in old]
    # A test that only got another name still has its lines.
    bodies = {_without(title, new[title]) for title in changed if title not in old}
    gone = [t for t in old if t not in new and _without(t, old[t]) not in bodies]
    all_off = _has_more(_SKIPS, old_rest, new_rest) or _has_more(_FOCUSES, [before], [after])
    off = list(old) if all_off else [t for t in edited if _has_more(_SKIPS, old[t], new[t])]
    any_test = all_off or _has_more(_MAY_TURN_OFF, old_rest, new_rest) or _lost(old_rest, new_rest)
    return Difference(
        titles=tuple(changed),
        old_titles=tuple(old),
        dropped=tuple(dict.fromkeys([*gone, *off])),
        rewritten=bool(any_test or edited or gone),
        reworked=() if any_test else (*edited, *gone),
    )


def added_lines(before: str, after: str) -> list[str]:
    return list(Counter(_plain(after.split("\n"))) - Counter(_plain(before.split("\n"))))


def _tests(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The lines outside the tests, and those of each test by its title."""
    found = list(re.finditer(_DEFINITION, text, re.MULTILINE))
    starts = [0, *(each.start() for each in found), len(text)]
    rest, *parts = (
        text[start:end].removesuffix("\n").split("\n") for start, end in pairwise(starts)
    )
    outside: list[str] = []
    tests: dict[str, list[str]] = {}
    for definition, lines in zip(found, parts, strict=True):
        decorated, end = _start_of_decorators(rest), _end_of_test(lines, definition[0].count("\n"))
        outside += _plain(rest[:decorated])
        title = definition[definition.lastindex or 0]
        tests.setdefault(title, []).extend(_plain([*rest[decorated:], *lines[:end]]))
        rest = lines[end:]
    return outside + _plain(rest), tests


def _end_of_test(lines: list[str], title_line: int) -> int:
    """The first line after the title that is no deeper than the test, and closes nothing."""
    depth = len(lines[0]) - len(lines[0].lstrip())
    for index, line in enumerate(lines[title_line + 1 :], title_line + 1):
        if line[: depth + 1].strip() and not re.match(r"\s*(?:[\])}{]|end\b)", line):
            return index
    return len(lines)


def _start_of_decorators(lines: list[str]) -> int:
    """Where the decorators start that end `lines`. No empty line stands among them."""
    start = len(lines)
    for index in reversed(range(len(lines))):
        if not lines[index].strip():
            break
        if _DECORATOR.match(lines[index]):
            start = index
    return start


def _plain(lines: list[str]) -> list[str]:
    """Without indentation, and without the lines that only close something."""
    return [line for line in map(str.strip, lines) if not _ONLY_CLOSES.fullmatch(line)]


def _without(title: str, lines: list[str]) -> str:
    return "\n".join(lines).replace(title, "", 1)


def _has_more(pattern: re.Pattern[str], before: list[str], after: list[str]) -> bool:
    old, new = (sum(len(pattern.findall(line)) for line in lines) for lines in (before, after))
    return new > old


def _lost(before: list[str], after: list[str]) -> bool:
    """Whether lines are gone. An import that only gained names does not count."""
    lost, gained = Counter(before) - Counter(after), Counter(after) - Counter(before)
    imported = {word for line in gained if _IMPORT.match(line) for word in re.findall(r"\w+", line)}
    return any(
        not (_IMPORT.match(line) and imported.issuperset(re.findall(r"\w+", line))) for line in lost
    )
