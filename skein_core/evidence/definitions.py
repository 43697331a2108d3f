"""The tests that a file defines, and what a change did to them. It reads source only roughly.

The result picks which tests to try. Whether they pass is always learnt by running them.
"""

import re
from collections import Counter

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


def compare(before: str, after: str) -> Difference:
    (old_head, old), (new_head, new) = _tests(before), _tests(after)
    changed = [title for title in new if new[title] != old.get(title)]
    kept = [title for title in changed if title in old]
    # A test that only got another name still has its lines.
    bodies = {_without(title, new[title]) for title in changed if title not in old}
    gone = [t for t in old if t not in new and _without(t, old[t]) not in bodies]
    all_off = _has_more(_SKIPS, old_head, new_head) or _has_more(_FOCUSES, [before], [after])
    off = list(old) if all_off else [t for t in kept if _has_more(_SKIPS, old[t], new[t])]
    rewritten = (
        any(new[title][: len(old[title])] != old[title] for title in kept)
        or any(new[title].count(old[title][0]) > old[title].count(old[title][0]) for title in kept)
        or _has_more(_MAY_TURN_OFF, old_head, new_head)
        or _lost_lines(before, after)
    )
    dropped = tuple(dict.fromkeys([*gone, *off]))
    return Difference(tuple(changed), tuple(old), dropped, rewritten or bool(dropped))


def added_lines(before: str, after: str) -> list[str]:
    return list(Counter(_lines(after)) - Counter(_lines(before)))


def _tests(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The lines before the first test, and by title, those from each test up to the next."""
    head: list[str] = []
    tests: dict[str, list[str]] = {}
    current, position = head, 0
    for found in re.finditer(_DEFINITION, text, re.MULTILINE):
        lines = text[position : found.start()].split("\n")[:-1]
        start = _start_of_decorators(lines)
        current += _lines("\n".join(lines[:start]))
        current = tests.setdefault(found[found.lastindex or 0], [])
        current += _lines("\n".join(lines[start:]))
        position = found.start()
    current += _lines(text[position:])
    return head, tests


def _start_of_decorators(lines: list[str]) -> int:
    """Where the decorators start that end `lines`. No empty line stands among them."""
    start = len(lines)
    for index in reversed(range(len(lines))):
        if not lines[index].strip():
            break
        if _DECORATOR.match(lines[index]):
            start = index
    return start


def _lines(text: str) -> list[str]:
    stripped = map(str.strip, text.split("\n"))
    return [line for line in stripped if not _ONLY_CLOSES.fullmatch(line)]


def _without(title: str, lines: list[str]) -> str:
    return "\n".join(lines).replace(title, "", 1)


def _has_more(pattern: re.Pattern[str], before: list[str], after: list[str]) -> bool:
    old, new = (sum(len(pattern.findall(line)) for line in lines) for lines in (before, after))
    return new > old


def _lost_lines(before: str, after: str) -> bool:
    """An import that only gained names does not count."""
    lost, gained = added_lines(after, before), added_lines(before, after)
    imported = {word for line in gained if _IMPORT.match(line) for word in re.findall(r"\w+", line)}
    return any(
        not (_IMPORT.match(line) and imported.issuperset(re.findall(r"\w+", line))) for line in lost
    )
