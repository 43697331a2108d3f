"""The test runner of Go: `go test`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, matching, split, total, without

_PACKAGE = r"(?m)^(ok  |FAIL|\?   )\t(\S++)([\t ](?:\d+\.\d+s|\(cached\)|\[[a-z ]+\]).*)$"
# A result follows on the same line where a test has printed something with no line break.
_EVENT = (
    r"(?m)^(?:=== (?:RUN|CONT|NAME) ++(\S+)"
    r"|(?:( *+)|\S.*)--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\))$"
)
# What a test logged, its panic, or an example's output. Quiet runs do not say who printed the rest.
_MESSAGE = r"(?m)^(?: {4,}+(?:\S+\.go:\d+: )?|(?=panic: |got:$))(got:\n.*|.+)"
_COVERAGE = {"-cover", "-covermode", "-coverpkg", "-coverprofile"}
_TAKES_VALUE = {
    *("-run", "-skip", "-count", "-timeout", "-tags", "-p", "-parallel", "-cpu", "-shuffle"),
    *("-bench", "-benchtime", "-vet", "-mod", "-ldflags", "-gcflags", "-exec", "-C"),
    *(_COVERAGE - {"-cover"}),
}


def _read(output: str) -> e.TestRun | None:
    if not any(sign in output for sign in ("ok  \t", "FAIL\t", "?   \t")):
        return None
    compiler = dict(re.findall(r"(?m)^# (\S++).*\n(?:# .*\n)?(.*)", output))
    parts = re.split(_PACKAGE, output)
    runs = []
    for text, status, package, note in zip(*(parts[n::4] for n in range(4)), strict=False):
        if package.startswith("."):
            return None  # the pattern names no package
        if note.endswith(" failed]"):
            error = compiler.get(package) or next(iter(compiler.values()), "")
            runs.append(e.TestRun("go", failed=(e.FailedTest(package, error, package),)))
        elif "[no test" in note or "testing: warning: no tests to run" in text:
            runs.append(e.TestRun("go", failed=_crash(package, text) if status == "FAIL" else ()))
        elif (run := _package(package, text, status)).failed and status != "FAIL":
            return None  # a test printed this line
        else:
            runs.append(run)
    return total(runs) if runs and "=== RUN " not in parts[-1] else None


def _package(package: str, text: str, status: str) -> e.TestRun:
    results, printed = _results(text)
    panic = re.search(r"(?m)^(?:panic|fatal error): .*", text)
    failed = []
    for name in (name for name, result in results.items() if result == "FAIL"):
        error = " ".join(dict.fromkeys(re.findall(_MESSAGE, printed[name])))
        failed.append(e.FailedTest(f"{package}.{name}", error, package, name.partition("/")[0]))
    # A test binary that reaches its end prints this word on a line of its own.
    stopped = status == "FAIL" and not re.search(r"(?m)^(?:FAIL|PASS)$", text)
    if status == "FAIL" and (not failed or (stopped and not (panic and "[recovered" in panic[0]))):
        failed.extend(_crash(package, text))
    outcomes = list(results.values())
    passed = outcomes.count("PASS") if "=== RUN " in text else None
    return e.TestRun("go", passed, outcomes.count("SKIP"), tuple(failed), stopped)


def _results(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """The result of each test that its subtests do not stand for, and what each test printed."""
    results: dict[str, str] = {}
    printed: defaultdict[str, list[str]] = defaultdict(list)
    parents: list[str] = []
    explained: set[str] = set()
    parts = re.split(_EVENT, text)
    for running, indent, result, name, after in zip(
        *(parts[n::5] for n in range(1, 6)), strict=True
    ):
        depth = len(indent or "") // 4
        if running or not depth or (parents and name.startswith(parents[0] + "/")):
            printed[running or name].append(after)
        else:
            continue  # a test logged this line
        if result:
            parents[depth:] = [name]
            results[name] = "FAIL" if results.get(name) == "FAIL" else result  # -count repeats it
            explained.update(p for p in parents[:-1] if result == "FAIL" or results[p] != "FAIL")
    own = {name: result for name, result in results.items() if name not in explained}
    return own, {name: "".join(printed[name]) for name in own if own[name] == "FAIL"}


def _crash(package: str, text: str) -> tuple[e.FailedTest]:
    """A failure of the package that belongs to none of its tests."""
    cause = re.search(r"(?m)^(?:panic|fatal error): .*(?:\n\t.*){0,9}", text)
    error = re.sub(r" \(\d[\w.]*s\)", "", cause[0]) if cause else text.strip().rpartition("\n")[2]
    return (e.FailedTest(package, error, package),)


def _flags(arguments: Sequence[str]) -> list[str]:
    """The arguments, with `--run` and `-test.run` written as `-run`."""
    return [re.sub(r"^--?(?:test\.)?", "-", word) for word in arguments]


def _fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    return not {"-failfast", "-failfast=true"}.isdisjoint(_flags(arguments))


def _only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    cut = arguments.index("-args") if "-args" in arguments else len(arguments)
    options, places = split(_flags(arguments[:cut]), _TAKES_VALUE)
    values = {option.name: option.value for option in options}
    pattern = values.get("-run", "")
    is_unclear = any(place.endswith(".go") or not re.search("[./]", place) for place in places)
    if is_unclear or "-C" in values or "/" in pattern:
        return None
    titles = {"", *matching(pattern, [target.title for target in targets])}
    reached = {t: _packages(t.file, places or ["."]) for t in targets if t.title in titles}
    packages = sorted({package for group in reached.values() for package in group})
    if not packages:
        return None
    kept = sorted({target.title for target, group in reached.items() if group})
    if all(kept):
        pattern = f"^({'|'.join(kept)})$"
    words = without(options, {"-run", "-v", "-json", "-failfast", "-bench", *_COVERAGE})
    return [*packages, *words, "-v", *(["-run", pattern] if pattern else []), *arguments[cut:]]


def _packages(file: str, places: Sequence[str]) -> Sequence[str]:
    """What to name so as to reach a source file or an import path, without leaving the places."""
    if not file.endswith(".go"):
        return [file] if file and (file in places or "./..." in places) else places
    folder = PurePosixPath(file).parent
    is_hidden = any(part in ("testdata", "vendor") or part[0] in "._" for part in folder.parts)
    for place in places:
        root = PurePosixPath(place.removesuffix("/..."))
        if folder == root or (
            place.endswith("/...") and folder.is_relative_to(root) and not is_hidden
        ):
            return [f"./{folder}" if folder.parts else "."]
    return [place for place in places if not place.startswith(".")]


RUNNERS = (
    Runner(name="go", starts=r"go test(?= |$)", read=_read, fails_fast=_fails_fast, only=_only),
)
