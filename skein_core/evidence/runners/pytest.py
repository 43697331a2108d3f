"""The usual test runner of Python: pytest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from attrs import frozen

from skein_core import events as e
from skein_core.evidence.runners.output import Unreadable, ended_by, require, sections, tally
from skein_core.evidence.runners.row import Runner, Target, files_of, is_inside, stops_with

_HEADER = "= test session starts ="
_PROGRESS = r"^([.FEsxXRu,-]++) ++\[[ \d]{3}%\]$"
_LETTERS = {".": "passed", "X": "passed", "s": "skipped", "x": "skipped", "F": "failed"}
_SUMMARY = (
    r"^(?:=++ )?((?:no tests|[\d/]++ (?:x?failed|x?passed|skipped|deselected|warning|error"
    r"|tests? collected))[\w ,()]{0,200}) in \d+\.\d+(?:s| seconds)(?: \([\d:]+\))?(?: =+)?$"
)
_HEADING = r"^_++ (?!_ )(?:ERROR (?:at )?(\w+) (?:of )?|\[doctest\] )?(.+) _+$"
_AFTER_FAILURES = r"(?m)^=++ (?:warnings summary|tests coverage|X?PASSES|XFAILURES) ="
_LISTED = (
    r"(?m)^(?:(FAILED|ERROR)"
    r"|SUBFAILED(.{0,999}?[\])])(?= [^\s:]++::)"
    r"|([\[(].{0,999}?) SUBFAIL) (\S.*)"  # from the plugin for subtests, before pytest 9
)
_STOPS = r"-[qvsl]*x\w*|--exitfirst|--maxfail(?![ =]0)|--(?:sw|stepwise)[\w-]*"


@frozen
class _Traceback:
    phase: str = ""  # of an ERROR: "collecting", "setup" or "teardown"
    heading: str = ""
    text: str = ""


def _read(text: str) -> Iterator[e.TestRun]:
    # pytest follows these with "no tests ran".
    require(not re.search(r"(?m)^ERROR: (?:file or directory )?not found: ", text))
    # Once a test's output is shown, a summary may be that test's. So that run must be the last.
    start, captured, rest = text.partition("- Captured ")
    require(not re.search(rf"(?m){_HEADER}|{_PROGRESS}", rest))
    for report, summary in ended_by(rf"{_SUMMARY}|\Z", start):
        if summary[1]:
            yield _run(report + summary[0])
        elif captured or re.search(rf"(?m){_HEADER}|{_PROGRESS}", report):
            yield _run(report + captured + rest)


def _run(text: str) -> e.TestRun:
    require(text.count(_HEADER) <= 1)
    report, found, listing = text.partition("= short test summary info =")
    counts = _counts(listing if found else text, text)
    failures = re.split(_AFTER_FAILURES, report, maxsplit=1)[0]
    tracebacks = [
        _Traceback(heading[1] or "", heading[2], body.partition("- Captured ")[0])
        for heading, body in sections(_HEADING, failures)
    ]
    # Each is a word, a subtest's label in one of two forms, and a line. Errors come first.
    listed = sorted(re.findall(_LISTED, listing), key=lambda entry: entry[0] != "ERROR")
    if len(listed) < counts["failed"] + counts["error"]:  # as with `-rs`
        listed = [("", "", "", _node_id(traceback)) for traceback in tracebacks]
    require(len(listed) == counts["failed"] + counts["error"])
    require(listed or not re.search(r"= (?:FAILURES|ERRORS) =", text))
    if len(tracebacks) != len(listed):  # `--tb=line` gives only errors a heading, `--tb=no` none
        tracebacks[counts["error"] :] = []
        tracebacks += [_Traceback()] * (len(listed) - len(tracebacks))

    own: dict[str, e.FailedTest] = {}
    subtests = []
    failed_late, failed_itself = set(), set()  # pytest counts those only in the first as passed
    for (_, label, plugin_label, line), traceback in zip(listed, tracebacks, strict=True):
        test = _failure(line, label or plugin_label, traceback)
        if test.within or traceback.phase == "teardown":
            failed_late.add(test.within or test.name)
        else:
            failed_itself.add(test.name)
        if test.within:
            subtests.append(test)
        elif not re.match(r"contains \d+ failed subtest", test.error):
            own[test.name] = test
    return e.TestRun(
        runner="pytest",
        passed=max(counts["passed"] + counts["xpassed"] - len(failed_late - failed_itself), 0),
        skipped=counts["skipped"] + counts["xfailed"],
        failed=(*own.values(), *subtests),
        stopped_early=bool(re.search(r"(?m)^(?:!++ .* !+$|INTERNALERROR>)", listing or text)),
    )


def _counts(end: str, text: str) -> Counter[str]:
    """From the summary at the run's end. `-qq` prints none, so there from the lines of dots."""
    if summaries := re.findall(_SUMMARY, end, re.MULTILINE):
        return tally(summaries[-1])
    rows = list(re.finditer(_PROGRESS, text, re.MULTILINE))
    require(rows and rows[-1][0].endswith("[100%]") and _HEADER not in text)
    letters = "".join(row[1] for row in rows)
    return Counter("error" if letter == "E" else _LETTERS.get(letter, "") for letter in letters)


def _node_id(traceback: _Traceback) -> str:
    """A heading lacks the file. The first frame has it, unless the test is inherited or wrapped."""
    if traceback.phase == "collecting":
        return traceback.heading
    test = re.fullmatch(r"((?>(?:\w++\.)*))(\w++(?:\[(?!.*\] \[).*\])?)", traceback.heading)
    frame = re.search(r"(?m)^((?:\S*/)?([^\s/]+)\.py):\d+:", traceback.text)
    if not (test and frame and re.fullmatch(r"test_\w*|\w*_test", frame[2])):
        raise Unreadable
    instance = rf"(?m)^self = <(?:\S*\.)?{frame[2]}\.{test[1].rstrip('.')} "
    require(not test[1] or re.search(instance, traceback.text))
    require(not frame[1].startswith(("/", "..")) and "site-packages/" not in frame[1])
    return f"{frame[1]}::{test[1].replace('.', '::')}{test[2]}"


def _failure(line: str, label: str, traceback: _Traceback) -> e.FailedTest:
    """The test on a line of the short summary. `label` is that of a subtest."""
    file, _, message = line.partition(" - ")
    if "::" not in file:
        return e.FailedTest(file, _error(traceback.text) or message, file)
    file, _, rest = line.partition("::")
    path = re.split(r"\[|@| - ", rest, maxsplit=1)[0]  # after `@`, xdist names the test's group
    rest = rest.removeprefix(path)
    # Parameters may hold anything, so try each place where they could end.
    ends = [end.start() + 1 for end in re.finditer(r"\](?:@\S{1,99})?(?: - |$)", rest)][:20]
    choices = [rest[:end] for end in ends] if ends and rest.startswith("[") else [""]
    heading = traceback.heading.removesuffix(f" {label}")
    parameters = max(choices, key=lambda p: (heading.endswith(p), p.count("[") == p.count("]")))
    error = _error(traceback.text) or rest.removeprefix(parameters).partition(" - ")[2]
    name, title = f"{file}::{path}{parameters}", path.rpartition("::")[2]
    if label:
        label = re.sub(r"['\"\\]", "", label)  # xdist quotes each value once more
        return e.FailedTest(f"{name} {label}", error, file, title, within=name)
    return e.FailedTest(name, error, file, title)


def _error(traceback: str) -> str:
    """The last block is the exception that ended the test. "Got:" is a doctest's."""
    blocks: list[str] = re.findall(r"(?m)(?>(?:^E(?: .*)?\n)+)|^Got:\n.*", traceback) or [""]
    lines = [line.removeprefix("E").strip() for line in blocks[-1].strip().split("\n")]
    if lines[0].startswith('File "'):  # a syntax error starts with its place
        return lines[-1]
    return " ".join(lines) if lines[0].endswith(":") else lines[0]


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    """The added options override those of `addopts` that would hide a failure."""
    # pytest does not apply `--ignore` to a file that is named on its command line.
    ignored = re.findall(r"(?:^|\0)--ignore[=\0]([^\0]+)", "\0".join(options))
    files = files_of(targets, lambda f: is_inside(f, places or ["."]) and not is_inside(f, ignored))
    if not files or any("::" in place for place in places):
        return None
    words = [*options, "--maxfail=0", "-rfE", *files]
    titles = sorted({target.title for target in targets if target.file in files})
    has_keyword = any(word.startswith("-k") for word in options)
    if not has_keyword and all(title.isidentifier() for title in titles):
        words += ["-k", " or ".join(titles)]
    return words


PYTEST = Runner(
    name="pytest",
    starts=r"(?:(?:python|pypy)[\d.]*(?: -[WX] ?\S+| -[bBdEIOPqsSu]+)* -m ?pytest"
    r"|py\.?test(?:-[\d.]+)?)(?= |$)",
    sign=f"{_SUMMARY}|{_PROGRESS}",
    read=_read,
    fails_fast=stops_with(
        _STOPS,
        rf"(?m)^[ \t]*+addopts\b(?:.|\n(?![\w\[]))*?(?<![\w-])(?:{_STOPS})(?![\w-])",
        ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"),
    ),
    keeps="-k= -m= -p= -c= -o= -W= -v --verbose -s -l --showlocals --tb= --color= --capture= "
    "--ignore= --deselect= --rootdir= --import-mode= --doctest-modules --strict-markers "
    "--strict-config --disable-warnings --timeout= --reruns= --no-cov --asyncio-mode= --ds= "
    "--benchmark-skip",
    drops="-x --exitfirst --maxfail= -q --quiet --no-header -r= --durations= --junitxml= -n= "
    "--numprocesses= --dist= --cov= --cov-report= --cov-config= --cov-fail-under= --cov-branch",
    narrow=_narrow,
)
