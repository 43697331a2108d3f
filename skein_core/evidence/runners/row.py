"""What Skein has to know about a test runner."""

from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import PurePosixPath

from attrs import frozen

from skein_core import events as e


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


@frozen
class Option:
    name: str  # `--jobs`, of both `--jobs=2` and `--jobs 2`
    value: str
    words: tuple[str, ...]  # as they were typed


def split(arguments: Sequence[str], takes_value: Container[str]) -> tuple[list[Option], list[str]]:
    """The options, and the other arguments. An unlisted option has a value only after `=`."""
    options, places = [], []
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
