"""The test runner of Go: `go test`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import dirname

from skein_core import events as e
from skein_core.evidence.runners.output import ended_by, require, sections
from skein_core.evidence.runners.row import Runner, Target, matches, stops_with

_PACKAGE = r"^(ok  |FAIL|\?   )\t(\S++)([\t ](?:\d+\.\d+s|\(cached\)|\[[a-z ]+\]).*)$"
# A result follows on the same line where a test has printed something with no line break.
_EVENT = (
    r"^(?:=== (?:RUN|CONT|NAME) ++(\S+)|(?:( *+)|\S.*)--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\))$"
)
# What a test logged, its panic, or an example's output. Quiet runs do not say who printed the rest.
_MESSAGE = r"(?m)^(?: {4,}+(?:\S+\.go:\d+: )?|(?=panic: |got:$))(got:\n.*|.+)"
_HIDDEN = r"(?:^|/)(?:[._]|(?:testdata|vendor)(?:/|$))"  # the folders that `./...` leaves out


def _read(text: str) -> Iterator[e.TestRun]:
    compiler = dict(re.findall(r"(?m)^# (\S++).*\n(?:# .*\n)?(.*)", text))
    for report, end in ended_by(rf"{_PACKAGE}|\Z", text):
        status, package, note = end.groups()
        if not package:
            require("=== RUN " not in report)  # else the output is cut off
        elif note.endswith(" failed]"):
            require(not package.startswith("."))  # else the pattern names no package
            error = compiler.get(package) or next(iter(compiler.values()), "")
            yield e.TestRun("go", failed=(e.FailedTest(package, error, package),))
        elif status != "FAIL" and "[no test" in note:
            yield e.TestRun("go")
        else:
            yield _package(package, report, is_red=status == "FAIL")


def _package(package: str, text: str, is_red: bool) -> e.TestRun:
    results, printed = _results(text)
    failed = []
    for name in (name for name, result in results.items() if result == "FAIL"):
        error = " ".join(dict.fromkeys(re.findall(_MESSAGE, "".join(printed[name]))))
        failed.append(e.FailedTest(f"{package}.{name}", error, package, name.partition("/")[0]))
    require(is_red or not failed)  # else a test printed the package's line
    # A test binary that reaches its end prints this word on a line of its own.
    stopped = is_red and not re.search(r"(?m)^(?:FAIL|PASS)$", text)
    panic = re.search(r"(?m)^(?:panic|fatal error): .*(?:\n\t.*){0,9}", text)
    if (is_red and not failed) or (stopped and not (panic and "[recovered" in panic[0])):
        error = panic[0] if panic else text.strip().rpartition("\n")[2]
        failed.append(e.FailedTest(package, re.sub(r" \(\d[\w.]*s\)", "", error), package))
    outcomes = list(results.values())
    is_counted = "=== RUN " in text or "warning: no tests to run" in text
    passed = outcomes.count("PASS") if is_counted else None
    return e.TestRun("go", passed, outcomes.count("SKIP"), tuple(failed), stopped)


def _results(text: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The result of each test that its subtests do not stand for, and what each test printed."""
    results: dict[str, str] = {}
    printed: defaultdict[str, list[str]] = defaultdict(list)
    parents: list[str] = []
    explained: set[str] = set()
    for event, after in sections(_EVENT, text):
        running, indent, result, name = event.groups("")
        depth = len(indent) // 4
        if depth and not (parents and name.startswith(parents[0] + "/")):
            continue  # a test logged this line
        printed[running or name].append(after)
        if result:
            parents[depth:] = [name]
            results[name] = "FAIL" if results.get(name) == "FAIL" else result  # -count repeats it
            explained.update(p for p in parents[:-1] if result == "FAIL" or results[p] != "FAIL")
    return {name: result for name, result in results.items() if name not in explained}, printed


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    """A target's file is a source file, or the import path that a failure names."""
    places = places or ["."]
    if any(not place.startswith(".") or place.endswith(".go") for place in places):
        return None
    globs = [f"{place.replace('/...', '/**')}/*.go" for place in places]
    packages, titles = set(), set()
    for target in targets:
        if not target.file.endswith(".go"):
            packages.update([target.file] if target.file and "./..." in places else places)
        elif matches(target.file, globs) and not re.search(_HIDDEN, dirname(target.file)):
            packages.add(f"./{dirname(target.file)}".rstrip("/"))
        else:
            continue
        titles.add(target.title)
    pattern = [] if "" in titles else ["-run", f"^({'|'.join(sorted(titles))})$"]
    return [*sorted(packages), *options, "-v", *pattern] if packages else None


GO = Runner(
    name="go",
    starts=r"go test(?= |$)",
    sign=_PACKAGE,
    read=_read,
    fails_fast=stops_with(r"--?(?:test\.)?failfast(?!=false)"),
    keeps="-race -short -count= -timeout= -tags= -p= -parallel= -cpu= -shuffle= -skip= -vet= "
    "-mod= -ldflags= -gcflags= -trimpath",
    drops="-v -failfast -cover -covermode= -coverpkg= -coverprofile=",
    narrow=_narrow,
)
