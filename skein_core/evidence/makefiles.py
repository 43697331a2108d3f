"""A rough reading of a Makefile."""

import re
import shlex
from collections import Counter
from collections.abc import Collection

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks for them
MAX_NESTING = 4  # of variables within variables
MAX_CHAIN = 50  # of targets that need targets
MAX_LENGTH = 200_000  # characters, beyond which no more variables are filled in
UNKNOWN = "\ufffd"  # marks shell text that may differ from what would really run

_RULE = re.compile(r"(?m)^([\w./-]+(?: +[\w./-]+)*) *::?(?![:=])(.*)((?:\n+(?:\t|#).*)*)")
_VARIABLE = re.compile(r"(?m)^(?:export +)?(\w+) *[:?+]*= *([^#\n]{0,200})(?![^#\n])")
_USE = re.compile(r"\$(?:\$|[({](\w+)[)}])")
_PLAIN_ARGUMENT = re.compile(r"\w+=.*|-[Cfks]|-j\d*|--silent|--no-print-directory")
# What changes a recipe's shell or environment in ways that are not followed.
_UNUSUAL = re.compile(r"(?m)^(\.ONESHELL|\.EXPORT_ALL|export\b(?! +\w+ *[:?]*=)| +export )")


def included(text: str) -> list[str]:
    return " ".join(re.findall(r"(?m)^[-s]?include +(.*)", _filled_in(text))).split()


def goals(text: str, arguments: Collection[str]) -> list[str]:
    """The targets that are named, or else the default."""
    rules = _rules(text)
    default = re.findall(r"(?m)^\.DEFAULT_GOAL *[:?]*= *(\S+)", text)[-1:] or list(rules)[:1]
    return [name for name in arguments if name in rules] or default


def recipes(text: str, arguments: Collection[str]) -> list[tuple[str, str]]:
    """The goals' commands after those of what they need, each with its target."""
    rules = _rules(_with_arguments(text, arguments))
    lines: list[tuple[str, str]] = []
    seen = {"|"}

    def add(name: str, depth: int) -> None:
        if name not in rules or depth > MAX_CHAIN:  # a pattern rule may build it
            lines.append((name, UNKNOWN))
            return
        needs, recipe = rules[name]
        for need in needs:
            if need not in seen:
                seen.add(need)
                add(need, depth + 1)
        lines.extend((name, _for_shell(line)) for line in re.findall(r"\n\t[-@+]*(.+)", recipe))

    for goal in goals(text, arguments):
        seen.add(goal)
        add(goal, 0)
    return lines


def exports(text: str, arguments: Collection[str]) -> tuple[str, ...]:
    """Shell commands that give a recipe its environment."""
    text = _filled_in(_with_arguments(text, arguments))
    others = {*arguments} - {*_rules(text)}
    if _UNUSUAL.search(text) or not all(map(_PLAIN_ARGUMENT.fullmatch, others)):
        return (UNKNOWN,)
    values = dict(re.findall(r"(?m)^export +(\w+) *[:?]*= *([^#\n]*)", text)) | _given(arguments)
    return tuple(
        f"export {name}={shlex.quote(_for_shell(v.strip()))}" for name, v in values.items()
    )


def without_new_targets(before: str, after: str, names: Collection[str]) -> str:
    """`after` without the rules of those `names` that `before` lacks."""
    new = {*names} - {*_rules(before)}
    return _RULE.sub(lambda rule: "" if rule[1] in new else rule[0], after)


def _rules(text: str) -> dict[str, tuple[list[str], str]]:
    """What each target needs, and its recipe."""
    rules: dict[str, tuple[list[str], str]] = {}
    for names, needs, recipe in _RULE.findall(_filled_in(text)):
        needs, _, on_one_line = needs.partition("#")[0].partition(";")
        for name in (name for name in names.split() if not name.startswith(".")):
            more, earlier = rules.get(name, ([], ""))
            rules[name] = (more + needs.split(), f"{earlier}\n\t{on_one_line.strip()}{recipe}")
    return rules


def _given(arguments: Collection[str]) -> dict[str, str]:
    return dict(_VARIABLE.findall("\n".join(arguments)))


def _with_arguments(text: str, arguments: Collection[str]) -> str:
    """Fills in the command line's variables, and marks those that have several values."""
    given = _given(arguments)
    counts = Counter(re.findall(r"(?m)^ *(?:export +|override +)?(\w+) *[:?+]*=", text))
    text = _USE.sub(lambda use: given.get(use[1], use[0]), text)
    return _USE.sub(lambda use: UNKNOWN + use[0] if counts[use[1]] > 1 else use[0], text)


def _for_shell(line: str) -> str:
    return re.sub(r"\$(\$|[({][^)}]*[)}]|.)", lambda use: "$" if use[1] == "$" else UNKNOWN, line)


def _filled_in(text: str) -> str:
    text = text.replace("\\\n", " ")
    values = {"MAKE": "make", "PYTHON": "python", "CURDIR": "."} | dict(_VARIABLE.findall(text))
    for _ in range(MAX_NESTING):
        if len(text) < MAX_LENGTH:
            text = _USE.sub(lambda use: values.get(use[1], use[0]).strip(), text)
    return text
