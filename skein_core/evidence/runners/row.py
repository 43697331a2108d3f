"""What Skein has to know about a test runner."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import PurePosixPath

from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e

# What differs between two runs of the same failure, or between the workspace and a copy.
_UNSTABLE = (
    (r"\b0x[0-9a-fA-F]{7,}", "0x…"),
    (r"\bid='\d{7,}'", "id=…"),  # of a Python mock
    (r"(?<![\w.:/])(?:/[\w.@+-]+)+/(?=[\w-]+\.[a-zA-Z])", "…/"),  # the folders of a file
    (r"(?<![\w./])(?:/private)?/(?:tmp|var/tmp|var/folders)/[^\s'\":,)]*", "…/tmp"),
    (r"\btmp(?!_)[a-z0-9_]{8}\b", "tmp…"),
    (r"(\.[a-z]{1,4}|localhost|127\.0\.0\.1):\d+(?::\d+)?", r"\1"),  # a line, or a port
    (r"\b\d\d:\d\d:\d\d\.\d+", "…"),
    (r"(?<![\w.])\d+\.\d+ ?(?:[nµum]?s|sec|seconds)\b", "…s"),
    (r"\(\d+ ?ms( total)?\)", "(…s)"),
    (r"\b(after|in|took) \d+ ?[nµum]?s\b", r"\1 …s"),
)


@frozen(order=True)
class Target:
    """A test to run, or with no title, all the tests of a file. Either part may be unknown."""

    file: str  # counted from the folder where the runner starts
    title: str = ""


@frozen
class Runner:
    name: str
    # A regular expression for the words that start it, from the program's base name on.
    starts: str
    # From the whole output, without colours. None unless it is surely this runner's, and adds up.
    read: Callable[[str], e.TestRun | None]
    # Whether these arguments, or its settings, make it stop at a failure. The second parameter
    # gives the text of a file in the runner's folder, or "" for none.
    fails_fast: Callable[[Sequence[str], Callable[[str], str]], bool]
    # The arguments, changed so that it runs these tests and few others, and counts them. A title
    # that no test has is no error. None where the arguments reach none of them, or cannot be
    # changed so.
    only: Callable[[Sequence[str], Sequence[Target]], list[str] | None]
    # A regular expression for where it shows what its tests printed. Other rows do not read there.
    captured: str = ""


@frozen
class Option:
    name: str  # `--jobs`, of both `--jobs=2` and `--jobs 2`
    value: str
    words: tuple[str, ...]  # as they were typed


def split(arguments: Sequence[str], takes_value: Container[str]) -> tuple[list[Option], list[str]]:
    """The options, and the other arguments. An unlisted option has a value only after `=`."""
    options: list[Option] = []
    places: list[str] = []
    rest = iter(arguments)
    for word in rest:
        name, _, value = word.partition("=")
        if word == "--":
            places.extend(rest)
        elif not word.startswith("-"):
            places.append(word)
        elif word in takes_value:
            value = next(rest, "")
            options.append(Option(word, value, (word, value)))
        elif name not in takes_value and word[:2] in takes_value:  # as in `-j2`
            options.append(Option(word[:2], word[2:], (word,)))
        else:
            options.append(Option(name, value, (word,)))
    return options, places


def without(options: Iterable[Option], names: Container[str]) -> list[str]:
    """The words of all the options but the named ones."""
    return [word for option in options if option.name not in names for word in option.words]


def inside(targets: Iterable[Target], places: Sequence[str]) -> list[Target]:
    """The targets whose file is one of the places or lies under one. With no places, all."""
    return [
        target
        for target in targets
        if not places or any(PurePosixPath(target.file).is_relative_to(place) for place in places)
    ]


def matching(pattern: str, titles: Iterable[str]) -> list[str]:
    """The titles that a user's regular expression selects; none if Python cannot read it."""
    try:
        return [title for title in titles if re.search(pattern, title)]
    except re.error:
        return []


def total(runs: Sequence[e.TestRun]) -> e.TestRun:
    """The sum of one or more runs."""
    passed = [run.passed for run in runs]
    return e.TestRun(
        runner=runs[0].runner if len({run.runner for run in runs}) == 1 else "several",
        passed=None if None in passed else sum(count or 0 for count in passed),
        skipped=sum(run.skipped for run in runs),
        failed=tuple(test for run in runs for test in run.failed),
        stopped_early=any(run.stopped_early for run in runs),
    )


def comparable(run: e.TestRun) -> e.TestRun:
    """The run, with repeated names numbered, and errors that another run would give alike."""
    seen: Counter[str] = Counter()
    failed = []
    for test in run.failed:
        seen[test.name] += 1
        name = test.name if seen[test.name] == 1 else f"{test.name} #{seen[test.name]}"
        failed.append(replace(test, name=name, error=_stable(test.error)))
    return replace(run, failed=tuple(failed))


def _stable(error: str) -> str:
    error = " ".join(_ends(error, 1000).split())
    for pattern, replacement in _UNSTABLE:
        error = re.sub(pattern, replacement, error)
    return _ends(error, 149)


def _ends(text: str, length: int) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]}…{text[-length:]}"
