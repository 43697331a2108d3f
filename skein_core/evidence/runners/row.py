"""What Skein has to know about a test runner, and reading the runner's arguments."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from posixpath import normpath

from attrs import frozen

from skein_core import events as e

# Whether the runner stops at a failure, given its arguments and the text of a file in its folder.
FailsFast = Callable[[Sequence[str], Callable[[str], str]], bool]


@frozen(order=True)
class Target:
    """A test to run, or with no title, all the tests of a file. Either part may be unknown."""

    file: str  # counted from the folder where the runner starts
    title: str = ""


@frozen(kw_only=True)
class Runner:
    name: str
    starts: str  # a pattern for the words that start it, from the program's base name on
    sign: str  # a pattern that its output holds
    read: Callable[[str], Iterable[e.TestRun]]  # from output without colours; or `Unreadable`
    fails_fast: FailsFast
    # The options that a narrow run keeps, and those that it drops. `=` marks one with a value.
    # Any other option may choose tests in a way of its own, so there is no narrow run.
    keeps: str
    drops: str = ""
    # The arguments of a narrow run, from the words that are no options and the kept options.
    narrow: Callable[[list[str], list[str], Sequence[Target]], list[str] | None]

    def only(self, arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
        """Arguments that run these tests and few others, and none that the given ones leave out.

        A title that no test has is no error. None where the arguments cannot be changed so.
        """
        keeps = self.keeps.split()
        known = {word.rstrip("="): word for word in (*keeps, *self.drops.split())}
        places, options, rest = [], [], deque(arguments)
        while rest:
            word = rest.popleft()
            entry = known.get(word.partition("=")[0]) or known.get(word[:2])  # as in `-j2`
            if not word.startswith("-"):
                places.append(word)
            elif entry is None or (entry == "--" and word != "--"):
                return None
            elif entry == word[:2] != word:  # `-xv` is `-x -v`
                rest.extendleft([f"-{word[2:]}", entry])
            else:
                has_value = entry == f"{word}=" and rest and not rest[0].startswith("-")
                words = [word, rest.popleft()] if has_value else [word]
                options += words if entry in keeps else []
        return self.narrow(places, options, targets)


def stops_with(option: str, setting: str = "", files: Sequence[str] = ()) -> FailsFast:
    """By a pattern for an option, or one for a setting in these files or in one that is named."""

    def fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
        line = " ".join(arguments)
        named = re.findall(r"(?<!\S)(?:-c|--config)[ =](\S+)", line)
        is_set = setting and any(re.search(setting, text_of(file)) for file in (*files, *named))
        return bool(is_set or re.search(rf"(?<!\S)(?:{option})(?![^\s=])", line))

    return fails_fast


def files_of(targets: Sequence[Target], is_reached: Callable[[str], object]) -> list[str]:
    """The targets' files that the wide run reaches. None at all, if one cannot be named."""
    if any(not target.file or target.file.startswith("-") for target in targets):
        return []
    return sorted({target.file for target in targets if is_reached(target.file)})


def matches(file: str, globs: Iterable[str]) -> bool:
    """Whether one of the paths, which may hold `*`, `**/` and `{a,b}`, names the file."""
    for glob in globs:
        pattern = re.escape(normpath(glob)).replace(r"\*\*/", "(?:.+/)?").replace(r"\*", "[^/]*")
        pattern = re.sub(r"\\{([\w,]*)\\}", lambda one: f"({one[1].replace(',', '|')})", pattern)
        if re.fullmatch(pattern, file):
            return True
    return False


def is_inside(file: str, places: Sequence[str]) -> bool:
    return matches(file, [*places, *(f"{place}/**/*" for place in places)])
