"""A rough reading of a Makefile."""

import re
from collections.abc import Collection

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks for them
MAX_NESTING = 4  # of variables within variables
MAX_LENGTH = 200_000  # characters, beyond which no more variables are filled in

_RULE = re.compile(r"(?m)^([\w./-]+(?: +[\w./-]+)*) *::?(?![:=])(.*)((?:\n+(?:\t|#).*)*)")
_VARIABLE = re.compile(r"(?m)^(?:export +)?(\w+) *[:?+]*= *(.{0,200})")


def included(text: str) -> list[str]:
    return " ".join(re.findall(r"(?m)^[-s]?include +(.*)", _filled_in(text))).split()


def goals(text: str, arguments: Collection[str]) -> list[str]:
    """The targets that are named, or else the first."""
    rules = _rules(text)
    return [name for name in arguments if name in rules] or list(rules)[:1]


def recipes(text: str, arguments: Collection[str]) -> str:
    """The commands of the goals, after those of what they need."""
    rules, targets = _rules(text), goals(text, arguments)
    for name in targets:
        targets += [need for need in rules[name][0] if need in rules and need not in targets]
    return re.sub(r"\n\t[-@+]*", "\n", "".join(rules[name][1] for name in reversed(targets)))


def without_new_targets(before: str, after: str, names: Collection[str]) -> str:
    """`after` without the rules of those `names` that `before` lacks."""
    new = {*names} - {*_rules(before)}
    return _RULE.sub(lambda rule: "" if rule[1] in new else rule[0], after)


def _rules(text: str) -> dict[str, tuple[list[str], str]]:
    """What each target needs, and its recipe."""
    rules: dict[str, tuple[list[str], str]] = {}
    for names, needs, recipe in _RULE.findall(_filled_in(text)):
        needs, _, on_one_line = needs.partition(";")
        for name in (name for name in names.split() if not name.startswith(".")):
            more, earlier = rules.get(name, ([], ""))
            rules[name] = (more + needs.split(), f"{earlier}\n\t{on_one_line.strip()}{recipe}")
    return rules


def _filled_in(text: str) -> str:
    text = text.replace("\\\n", " ")
    values = {"MAKE": "make", "PYTHON": "python", "CURDIR": "."} | dict(_VARIABLE.findall(text))
    for _ in range(MAX_NESTING):
        if len(text) < MAX_LENGTH:
            text = re.sub(r"\$[({](\w+)[)}]", lambda use: values.get(use[1], use[0]), text)
    return text
