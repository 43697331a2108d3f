"""The test runners of Python: pytest and unittest."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import PurePosixPath

from skein_core import events as e
from skein_core.evidence.runners.row import Option, Runner, Target, inside, split, total, without

# Reading pytest

_COUNTS = (
    r"(?:no tests|[\d/]++ (?:x?failed|x?passed|skipped|deselected|warning|error|tests? collected))"
    r"[\w ,()]{0,200} in \d+\.\d+(?:s| seconds)(?: \([\d:]+\))?"
)
_PROGRESS = r"([.FEsxXRu,-]++) ++\[[ \d]{3}%\]"
_LANDMARK = (
    r"(?m)^(?:(?P<header>.*= test session starts =+)"
    rf"|(?P<progress>{_PROGRESS})"
    r"|(?P<report>=++ (?:ERRORS|FAILURES|PASSES) =+)"
    r"|(?P<listing>=++ short test summary info =+)"
    r"|(?P<captured>-++ Captured .*)"
    rf"|(?P<summary>(?:.*= )?{_COUNTS}(?: =+)?))$"
)
_LETTERS = {".": "passed", "X": "xpassed", "s": "skipped", "x": "xfailed", "F": "failed"}
_SECTION = r"(?m)^_++ (?!_ )(?:ERROR (?:at )?(\w+) (?:of )?|\[doctest\] )?(.+) _+$"
_LISTED = (
    r"(?m)^(?:(FAILED|ERROR)"
    r"|SUBFAILED(.{0,999}?[\])])(?= [^\s:]++::)"
    r"|([\[(].{0,999}?) SUBFAIL) (\S.*)"  # from the plugin for subtests, before pytest 9
)
# The phase and the error of each traceback, in order, by whether it is an ERROR and by its heading.
_Sections = defaultdict[tuple[bool, str], deque[tuple[str, str]]]


def _read_pytest(output: str) -> e.TestRun | None:
    if "\nERROR: not found: " in output or "ERROR: file or directory not found: " in output:
        return None  # pytest goes on to say "no tests ran"
    if re.search(r" in \d+\.\d+(?:s| seconds)(?: [=(]|\n|$)", output) and (own := _runs(output)):
        runs = [_pytest_run(text, summary) for text, summary in own]
    elif "[100%]" in output and (rows := re.findall(rf"(?m)^{_PROGRESS}$", output)):
        if " test session starts " in output:
            return None
        letters = Counter("".join(rows))  # `-qq` prints no summary
        words = [f"{letters[letter]} {word}" for letter, word in _LETTERS.items()]
        runs = [_pytest_run(output, ", ".join([*words, f"{letters['E']} errors"]))]
    else:
        return None
    return None if None in runs else total([run for run in runs if run])


def _runs(output: str) -> list[tuple[str, str]]:
    """Each run's text and summary line, without the runs that its tests printed."""
    runs: list[tuple[list[str], list[str]]] = []
    depth = position = 0
    reporting = captured = False
    for mark in re.finditer(_LANDMARK, output):
        kind = mark.lastgroup
        starts = kind == "header" or (kind == "progress" and (reporting or not depth))
        # Once a test's output is shown, a lone summary may be that test's: the last one counts.
        if not depth and (starts or not captured):
            runs.append(([], []))
            captured, starts = False, True
        if depth <= 1:
            runs[-1][0].append(output[position : mark.end()])
        depth, position = depth + starts, mark.end()
        if starts or kind == "report":
            reporting = kind == "report"
        captured = captured or kind == "captured"
        if kind == "listing":
            depth = max(depth, 1)
        elif kind == "summary":
            if depth <= 1:
                runs[-1][1].append(mark[0])
            depth, reporting = max(depth - 1, 0), True
    return [] if depth else [("".join(parts), ends[-1]) for parts, ends in runs if ends]


def _pytest_run(text: str, summary: str) -> e.TestRun | None:
    counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) ([a-z]+?)s?\b", summary)})
    report, found, listing = text.rpartition("= short test summary info =")
    listed = re.findall(_LISTED, listing) if found else []
    if len(listed) != counts["failed"] + counts["error"]:
        return None
    if not listed and re.search(r"= (?:FAILURES|ERRORS) =", text):
        return None  # the run was cut off, and the summary is one that a test printed
    sections = _sections(report)
    failed: dict[str, e.FailedTest] = {}
    subtests = []
    failed_late, failed_itself = set(), set()  # pytest counts those only in the first as passed
    for word, subtest, plugin_subtest, line in listed:
        test, phase = _failure(line, word == "ERROR", subtest or plugin_subtest, sections)
        if test.within or phase == "teardown":
            failed_late.add(test.within or test.name)
        else:
            failed_itself.add(test.name)
        if test.within:
            subtests.append(test)
        elif word == "FAILED" or test.name not in failed:
            failed[test.name] = test
    parents = {test.within for test in subtests}
    own = [t for t in failed.values() if not (t.name in parents and t.error.startswith("contains"))]
    return e.TestRun(
        runner="pytest",
        passed=max(counts["passed"] + counts["xpassed"] - len(failed_late - failed_itself), 0),
        skipped=counts["skipped"] + counts["xfailed"],
        failed=(*own, *subtests),
        stopped_early=bool(re.search(r"(?m)^(?:!++ .* !+$|INTERNALERROR>)", listing)),
    )


def _failure(
    line: str, is_error: bool, subtest: str, sections: _Sections
) -> tuple[e.FailedTest, str]:
    """The test on a line of the short summary, and its phase. Uses up the test's section."""
    file, _, message = line.partition(" - ")
    if "::" not in file:
        queue = sections[is_error, ""]
        return e.FailedTest(file, (queue.popleft()[1] if queue else "") or message, file), ""
    file, _, rest = line.partition("::")
    path = re.split(r"\[|@| - ", rest, maxsplit=1)[0]  # after `@`, xdist names the test's group
    rest = rest.removeprefix(path)
    # Parameters may hold anything, so try each place where they could end.
    ends = [end.start() + 1 for end in re.finditer(r"\](?:@\S{1,99})?(?: - |$)", rest)][:20]
    choices = [rest[:end] for end in ends] if ends and rest.startswith("[") else [""]
    queues = {
        p: sections[is_error, f"{path.replace('::', '.')}{p} {subtest}".strip()] for p in choices
    }
    parameters = max(choices, key=lambda p: (bool(queues[p]), p.count("[") == p.count("]")))
    phase, error = queues[parameters].popleft() if queues[parameters] else ("", "")
    error = error or rest.removeprefix(parameters).partition(" - ")[2]
    name, title = f"{file}::{path}{parameters}", path.rpartition("::")[2]
    if subtest:
        label = re.sub(r"['\"\\]", "", subtest)  # xdist quotes each value once more
        return e.FailedTest(f"{name} {label}", error, file, title, within=name), phase
    return e.FailedTest(name, error, file, title), phase


def _sections(report: str) -> _Sections:
    sections: _Sections = defaultdict(deque)
    parts = re.split(_SECTION, report)
    for phase, heading, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        traceback = body.partition("- Captured ")[0]
        # The last block is the exception that ended the test. "Got:" is a doctest's.
        blocks = re.findall(r"(?m)(?:^E(?: .*)?\n)++|^Got:\n.*", traceback) or [""]
        lines = [line.removeprefix("E").strip() for line in blocks[-1].strip().split("\n")]
        error = " ".join(lines) if lines[0].endswith(":") else lines[0]
        if error.startswith('File "'):  # a syntax error starts with its place
            error = lines[-1]
        sections[bool(phase), "" if phase == "collecting" else heading].append((phase, error))
    return sections


# pytest's arguments

_STEPWISE = {f"--{name}{end}" for name in ("sw", "stepwise") for end in ("", "-skip", "-reset")}
_FAIL_FAST = {"-x", "--exitfirst", "--maxfail", *_STEPWISE}
_COVERAGE = {"--cov", "--cov-report", "--cov-config", "--cov-fail-under", "--cov-context"}
_XDIST = {"-n", "--numprocesses", "--dist", "--maxprocesses"}
_TAKES_VALUE = {
    *("-k", "-m", "-p", "-c", "-o", "-r", "-W", "--maxfail", "--tb", "--color", "--capture"),
    *("--ignore", "--ignore-glob", "--deselect", "--rootdir", "--basetemp", "--import-mode"),
    *("--durations", "--timeout", "--reruns", "--junitxml", "--junit-xml", *_COVERAGE, *_XDIST),
}
# Options that surely take no value.
_FLAG = r"-\w$|--(?:no-|strict|disable-|doctest-mod|cov-|verbose|quiet|showlocals|exitfirst|s[wt])"
_SETTINGS = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def _unbundled(arguments: Sequence[str], flags: str) -> list[str]:
    """The arguments, with `-xvk` written as `-x -v -k`."""
    words = []
    for word in arguments:
        while re.match(rf"-[{flags}]\w", word):
            words.append(word[:2])
            word = "-" + word[2:]
        words.append(word)
    return words


def _pytest_options(arguments: Sequence[str]) -> tuple[list[Option], list[str]]:
    words = [
        "--cov=" if word == "--cov" and after.startswith("-") else word  # its value is optional
        for word, after in pairwise([*_unbundled(arguments, "xvqsl"), "-"])
    ]
    return split(words, _TAKES_VALUE)


def _pytest_fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    settings = "\n".join(text_of(name) for name in _SETTINGS)
    added = " ".join(re.findall(r"(?m)^[ \t]*+addopts\b(.*(?:\n(?![\w\[]).*)*)", settings))
    options, _ = _pytest_options([*re.findall(r"[^\s\"',\[\]]+", added.lstrip(" =")), *arguments])
    return any(option.name in _FAIL_FAST and option.value != "0" for option in options)


def _pytest_only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    options, places = _pytest_options(arguments)
    names = {option.name for option in options}
    if names & {"--pyargs", "--lf", "--last-failed"}:
        return None
    for word, after in pairwise(_unbundled(arguments, "xvqsl")):
        is_unknown = word in names and word not in _TAKES_VALUE and not re.match(_FLAG, word)
        if is_unknown and after in places:
            return None  # it may be the value of a plugin's option
    targets = [target for target in targets if target.file and not _is_ignored(target, options)]
    chosen: dict[str, list[Target]] = defaultdict(list)
    for place in places or ["."]:
        file, _, node = place.partition("::")
        function = node.partition("[")[0].rpartition("::")[2]
        for target in inside(targets, [file]):
            if not function.startswith("test") or target.title in ("", function):
                chosen[place if node else target.file].append(target)
    if not chosen:
        return None
    coverage = {name for name in names if name.startswith("--cov")}
    words = without(options, {*_FAIL_FAST, *_XDIST, *coverage, "-r"})
    if coverage:
        words.append("--no-cov")  # the settings may ask for coverage too
    titles = sorted({target.title for group in chosen.values() for target in group})
    if "-k" not in names and all(title.isidentifier() for title in titles):
        return [*words, *chosen, "-k", " or ".join(titles)]
    return [*words, *chosen]


def _is_ignored(target: Target, options: list[Option]) -> bool:
    """pytest itself does not apply `--ignore` to a file that is named on its command line."""
    path = PurePosixPath(target.file)
    return any(
        fnmatchcase(str(part), str(PurePosixPath(option.value)))
        for option in options
        if option.name in ("--ignore", "--ignore-glob")
        for part in (path, *path.parents)
    )


# unittest

_UNITTEST_LANDMARK = (
    r"(?m)^={70}\n(?:ERROR|FAIL|UNEXPECTED SUCCESS): (\S++) \(([^\s)]*+)\)(.*)"
    r"|^Ran (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)"
)
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_UNITTEST_TAKES_VALUE = {
    *("-k", "-s", "-p", "-t", "--start-directory", "--pattern", "--top-level-directory"),
    "--durations",
}


def _read_unittest(output: str) -> e.TestRun | None:
    if "\nRan " not in output:
        return None
    runs: list[e.TestRun] = []
    quoted: set[e.TestRun] = set()
    pending: list[e.FailedTest] = []
    parts = re.split(_UNITTEST_LANDMARK, output)
    for title, place, subtest, ran, outcome, body in zip(
        *(parts[n::6] for n in range(1, 7)), strict=True
    ):
        if title:
            pending.append(_unittest_failure(title, place, subtest, body))
            continue
        counts = Counter(
            {word: int(n) for word, n in re.findall(r"(\w[a-z ]{1,20})=(\d+)", outcome)}
        )
        first = (
            len(pending) - counts["failures"] - counts["errors"] - counts["unexpected successes"]
        )
        if first < 0:
            return None
        failed = {test.name: test for test in pending[first:] if not test.within}
        tests = (*failed.values(), *(test for test in pending[first:] if test.within))
        del pending[first:]
        counted = {test.within or test.name for test in tests if not test.name.endswith(_FIXTURES)}
        skipped = counts["skipped"] + counts["expected failures"]
        run = e.TestRun("unittest", max(int(ran) - skipped - len(counted), 0), skipped, tests)
        if pending:
            quoted.add(run)  # it lies inside a failure, so that test printed it
        else:
            runs.append(run)
    own = [run for run in runs if run not in quoted]  # `--buffer` shows such output twice
    return total(own) if own and not pending else None


def _unittest_failure(title: str, place: str, subtest: str, body: str) -> e.FailedTest:
    traceback = re.split(r"\nStd(?:out|err):\n", body, maxsplit=1)[0]
    last = traceback.rpartition("Traceback (most recent call last):")[2]
    error = found[0] if (found := re.search(r"(?m)^\w.*", last)) else ""
    place = place.removesuffix(f".{title}")  # Python 3.11 and later repeat the title
    name, module = f"{place}.{title}", place.rpartition(".")[0]
    if place.startswith("unittest.loader."):
        name, module, title = title, title, ""
    elif title in _FIXTURES:
        module, title = place if title.endswith("Module") else module, ""
    # Other modules may be counted from discovery's start folder, which the output does not name.
    file = module.replace(".", "/") + ".py"
    if not file.startswith(("tests/", "test/")) or f'/{file}"' not in traceback:
        file = ""
    return e.FailedTest(name + subtest, error, file, title, within=name if subtest else "")


def _unittest_fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    return not {"-f", "--failfast"}.isdisjoint(_unbundled(arguments, "vqfcb"))


def _unittest_only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    """Adds `-k` patterns, so that the tests are found, and named, as in the user's own run."""
    options, places = split(_unbundled(arguments, "vqfcb"), _UNITTEST_TAKES_VALUE)
    if places[:1] == ["discover"]:
        starts = [option.value for option in options if option.name in ("-s", "--start-directory")]
        reach = starts or places[1:2]
    else:
        reach = [
            p.removesuffix(".py") if p.endswith(".py") else p.replace(".", "/") for p in places
        ]
    filters = [option.value for option in options if option.name == "-k"]
    patterns = set()
    for target in targets:
        module = PurePosixPath(target.file.removesuffix(".py"))
        related = [
            module.is_relative_to(p) or PurePosixPath(p).is_relative_to(module) for p in reach
        ]
        if (related and not any(related)) or (
            filters and not any(f in target.title for f in filters)
        ):
            continue
        if not target.file and not target.title:
            return None
        stem = module.parent.name if module.name == "__init__" else module.name
        patterns.add(f"*{stem}.*.{target.title or '*'}")
    if not patterns:
        return None
    words = without(options, {"-f", "--failfast", "-k"})
    return [*places, *words, *(word for pattern in sorted(patterns) for word in ("-k", pattern))]


_MODULE = r"(?:(?:python|pypy)[\d.]*(?: -[WX] ?\S+| -[bBdEIOPqsSu]+)* -m ?)"
RUNNERS = (
    Runner(
        name="pytest",
        starts=rf"(?:{_MODULE}pytest|py\.?test(?:-[\d.]+)?)(?= |$)",
        read=_read_pytest,
        fails_fast=_pytest_fails_fast,
        only=_pytest_only,
        captured=r"(?ms)^-++ Captured .*?(?=^=++ short test summary info |\Z)",
    ),
    Runner(
        name="unittest",
        starts=rf"{_MODULE}unittest(?= |$)",
        read=_read_unittest,
        fails_fast=_unittest_fails_fast,
        only=_unittest_only,
        captured=r"(?ms)^Std(?:out|err):$.*?(?=^-{70}\nRan |\Z)",
    ),
)
