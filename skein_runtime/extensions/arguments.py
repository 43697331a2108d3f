"""Filling what the user typed into a command or a skill.

`$1` is also a price, and a variable of shell, awk and SQL. So numbers are filled in only where a
file was written for them:

- A file with no `$ARGUMENTS` or named argument: a command always, and a skill if it has an
  `argument-hint` or its numbers count up from 0 or 1.
- A file with one: if its numbers count up. A skill also needs a hint of two or more arguments.
- A file with `$ARGUMENTS[N]`: always.

A price, SQL's own parameter and a field in a quoted awk, perl or sed program always stay.
"""

import re

from skein_runtime.extensions import front_matter
from skein_runtime.extensions.imports import FENCED

_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
# $1.50, $1,000 and $2M are prices.
_PLACEHOLDER = re.compile(
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,2})\]"
    r"|(?P<number>\d{1,2})(?![.,]?\d|[kKMB]\b)|(?P<name>[A-Za-z_]\w*))"
)
_NO_TEMPLATE = re.compile(
    r"\b(?:[gm]?awk|perl|sed)(?: +-[Fv] ?\S+| +-\w+)* +'[^']*'"  # a program with fields of its own
    r"|(?i:\b(?:costs?|pay|priced?(?: at| is)?|worth) )\$\d+|\$\d+(?= per | each\b|/mo)"  # a price
    r"|\b(?:WHERE|VALUES) [^\n]*"  # SQL's own parameters
)
_CODE_BLOCK = re.compile(f"(?ms){FENCED}")
_HINTED_ARGUMENT = re.compile(r"\[.*?\]|<.*?>|\S+")


def filled(text: str, front: str, typed: str, is_skill: bool) -> str:
    """In one pass, so that a `$1` in what the user typed stays as it is."""
    words = ["".join(groups) for groups in _WORD.findall(typed)]
    names = re.findall(r"\w+", front_matter.field(front, "arguments"))
    named = dict(zip(names, words + [""] * len(names), strict=False), ARGUMENTS=typed)
    used = [found for found in _PLACEHOLDER.finditer(text) if not found["escape"]]
    numbers = _outside(_NO_TEMPLATE, text, [found for found in used if found["number"]])
    has_index = any(found["index"] for found in used)
    # Claude Code first counted from $1 and now counts from $0. Files of both kinds are about.
    first = 0 if has_index or any(found["number"] == "0" for found in numbers) else 1
    hinted = len(_HINTED_ARGUMENT.findall(front_matter.field(front, "argument-hint")))
    if any(found["name"] in named for found in used):
        takes_numbers = (not is_skill or hinted > 1) and _counts_up(text, numbers)
    else:
        takes_numbers = not is_skill or hinted > 0 or _counts_up(text, numbers)
    positions = {found.start() for found in numbers if takes_numbers or has_index}

    def value(found: re.Match[str]) -> str:
        if found["name"] and found["name"] not in named:
            return found[0]
        if found["escape"]:
            return found[0][1:]
        if found["name"]:
            return named[found["name"]]
        if found["number"] and found.start() not in positions:
            return found[0]
        index = int(found["index"] or int(found["number"]) - first)
        return words[index] if 0 <= index < len(words) else found[0]

    return _PLACEHOLDER.sub(value, text)


def _counts_up(text: str, numbers: list[re.Match[str]]) -> bool:
    """Whether the numbers outside blocks of code run from 0 or 1 without a gap. Prices do not."""
    values = {int(found["number"]) for found in _outside(_CODE_BLOCK, text, numbers)}
    return values - {0} == set(range(1, max(values, default=1) + 1))


def _outside(part: re.Pattern[str], text: str, found: list[re.Match[str]]) -> list[re.Match[str]]:
    spans = [range(*each.span()) for each in part.finditer(text)]
    return [each for each in found if not any(each.start() in span for span in spans)]
