"""The test runner of Rust: `cargo test`."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, split, total, without

_LANDMARK = (
    r"(?m)^(?:running (?P<running>\d+) tests?$"
    r"|test result: \w+\. (?P<passed>\d+) passed; (?P<failed>\d+) failed;"
    r" (?P<ignored>\d+) ignored; (?P<measured>\d+) measured"
    r"|(?:[.iF]*+|test \S++ \.\.\. )error: (?:doc)?test failed,"
    r" to rerun pass [`'](?P<target>.*)[`']"
    r"(?:\n\nCaused by:\n(?P<crash>.*))?"
    r"|error: could not compile `(?P<crate>[^`\n]+)`(?P<part> \([^)\n]*\))?)"
)
_PANIC = r"(?m)^thread '([^'\n]*)'(?: \(\d+\))? panicked at (.*(?:\n(?!note: |stack back).+){0,9})"
_TAKES_VALUE = {
    *(
        "-p",
        "--package",
        "--exclude",
        "--bin",
        "--example",
        "--test",
        "--bench",
        "-F",
        "--features",
    ),
    *("-j", "--jobs", "--profile", "--target", "--target-dir", "--manifest-path", "--config", "-Z"),
    *("--color", "--message-format", "--skip", "--test-threads", "--format", "--logfile"),
}


def _read(output: str) -> e.TestRun | None:
    if not any(sign in output for sign in ("test result: ", "to rerun pass", "could not compile")):
        return None
    if "Nextest run ID" in output or "  Summary [" in output:
        return None  # nextest shows this format only for the tests that failed
    runs: list[e.TestRun] = []
    failed: list[e.FailedTest] = []
    unplaced: list[e.FailedTest] = []  # cargo names their target after the binary has ended
    started: list[re.Match[str]] = []  # all but the first were printed by a test
    unbuilt: set[str] = set()
    stopped = False
    for mark in re.finditer(_LANDMARK, output):
        if mark["running"]:
            started.append(mark)
        elif mark["passed"] and started and _count(mark) == int(started[-1]["running"]):
            start = started.pop()
            if not started:
                named = _failures(output[start.end() : mark.start()]) if int(mark["failed"]) else []
                if len(named) != int(mark["failed"]):
                    return None
                unplaced += named
                runs.append(e.TestRun("cargo", int(mark["passed"]), int(mark["ignored"])))
        elif mark["target"] and len(started) <= bool(mark["crash"]):
            failed += [replace(test, name=f"{test.name} ({mark['target']})") for test in unplaced]
            if not unplaced:  # the binary crashed, or has a harness of its own
                failed.append(
                    e.FailedTest(mark["target"], (mark["crash"] or "").rpartition("` ")[2])
                )
            stopped = stopped or bool(started)
            started, unplaced = [], []
        elif mark["crate"] and not started:
            unbuilt.add(mark["crate"] + (mark["part"] or "").replace(" test)", ")"))
    failed += [*unplaced, *_compile_errors(output, unbuilt)]
    if started or not (runs or failed):
        return None
    return total([*runs, e.TestRun("cargo", 0, 0, tuple(failed), stopped or bool(unbuilt))])


def _count(result: re.Match[str]) -> int:
    return sum(map(int, result.group("passed", "failed", "ignored", "measured")))


def _failures(text: str) -> list[e.FailedTest]:
    """The failures that one test binary lists."""
    report, _, listing = text.rpartition("\nfailures:\n")
    parts = re.split(r"(?m)^---- (.+) stdout ----$", report)
    printed = dict(zip(parts[1::2], parts[2::2], strict=True))
    panics = dict(re.findall(_PANIC, report))  # by thread, which is named after its test
    failed = []
    for name in re.findall(r"(?m)^    (.+)", listing):
        error = re.sub(r"^\S+:\n", "", panics.get(name) or _error(printed.get(name, "")))
        if doctest := re.match(r"(\S++) - (.*?) ?\(line \d+\)", name):
            file, item = doctest.groups()
            failed.append(
                e.FailedTest(f"{file} - {item}", error, file, item.rpartition("::")[2] or file)
            )
        else:
            failed.append(e.FailedTest(name, error, title=name.rpartition("::")[2]))
    return failed


def _error(printed: str) -> str:
    if panic := re.search(_PANIC, printed):
        return panic[2]
    other = re.search(r"(?m)^(?:Error: |error|note: test did not|note: panic did not).*", printed)
    return other[0] if other else ""


def _compile_errors(output: str, targets: set[str]) -> list[e.FailedTest]:
    pattern = r"(?m)^(error(?:\[E\d+\])?: .*)(?:\n *+--> ([^:\n]+))?"
    first = re.search(pattern, output) if targets else None
    return [e.FailedTest(name, first[1], first[2] or "") for name in sorted(targets) if first]


def _fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    return "--no-fail-fast" not in arguments or "--fail-fast" in arguments


def _only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    options, filters = split(arguments[:cut], _TAKES_VALUE)
    binary_options, more_filters = split(arguments[cut + 1 :], _TAKES_VALUE)
    filters += more_filters
    titles = {target.title for target in targets}
    if "" in titles or "--exact" in arguments:
        return None
    # A filter is a part of a name, so a title that holds a filter selects no more than it did.
    kept = [title for title in titles if not filters or any(part in title for part in filters)]
    if not kept:
        return None
    words = [*without(options, {"--no-fail-fast"}), "--no-fail-fast"]
    return [*words, "--", *without(binary_options, {"--fail-fast"}), *sorted(kept)]


RUNNERS = (
    Runner(
        name="cargo",
        starts=r"cargo(?: \+\S+| -q| --(?:quiet|locked|offline|frozen))* (?:test|t)(?= |$)",
        read=_read,
        fails_fast=_fails_fast,
        only=_only,
        captured=r"(?ms)^---- [^\n]+ stdout ----$.*?(?=^failures:$|\Z)",
    ),
)
