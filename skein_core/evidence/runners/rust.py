"""The test runner of Rust: `cargo test`."""

import re
from collections.abc import Callable, Sequence

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, split, total, without

_RERUN = r"error: (?:doc)?test failed, to rerun pass [`'](.*)[`']"
_LANDMARK = (
    r"(?m)^(?:running (?P<running>\d+) tests?$"
    r"|test result: \w+\. (?P<passed>\d+) passed; (?P<failed>\d+) failed; (?P<ignored>\d+) ignored;"
    rf" (?P<measured>\d+) measured.*(?:\n++{_RERUN})?"
    rf"|.{{0,200}}?{_RERUN}\n\nCaused by:\n(?P<crash>.*))"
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
    runs = []
    started: list[re.Match[str]] = []  # all but the first were printed by a test
    for mark in re.finditer(_LANDMARK, output):
        if mark["running"]:
            started.append(mark)
        elif mark["crash"] and len(started) <= 1:
            crash = e.FailedTest(name=mark[7], error=mark["crash"].rpartition("` ")[2])
            runs.append(e.TestRun("cargo", failed=(crash,), stopped_early=True))
            started.clear()
        elif mark["passed"] and started:
            if sum(map(int, mark.group(2, 3, 4, 5))) != int(started[-1]["running"]):
                continue
            start = started.pop()
            if not started:
                failed = _failures(output[start.end() : mark.start()], mark[6], int(mark["failed"]))
                if failed is None:
                    return None
                runs.append(e.TestRun("cargo", int(mark["passed"]), int(mark["ignored"]), failed))
    if not runs and (broken := _compile_errors(output)):
        runs.append(e.TestRun("cargo", failed=broken, stopped_early=True))
    return total(runs) if runs and not started else None


def _failures(text: str, target: str | None, count: int) -> tuple[e.FailedTest, ...] | None:
    if not count:
        return ()
    report, _, listing = text.rpartition("\nfailures:\n")
    names = re.findall(r"(?m)^    (.+)", listing)
    parts = re.split(r"(?m)^---- (.+) stdout ----$", report)
    printed = dict(zip(parts[1::2], parts[2::2], strict=True))
    panics = dict(re.findall(_PANIC, report))  # with --nocapture, these are in no section
    failed = []
    for name in names:
        section = printed.get(name, "")
        own = re.findall(_PANIC, section)
        other = re.search(r"(?m)^(?:Error: |error|note: test did not).*", section)
        error = panics.get(name) or (own[-1][1] if own else other[0] if other else "")
        error = re.sub(r"^\S+:\n", "", error)
        file, title = "", name.rpartition("::")[2]
        if doctest := re.match(r"(\S+) - (\S*?) ?\(line \d+\)", name):
            file, title = doctest[1], doctest[2].rpartition("::")[2] or doctest[1]
            name = f"{file} - {doctest[2]}"
        failed.append(e.FailedTest(f"{name} ({target})" if target else name, error, file, title))
    return tuple(failed) if len(failed) == count else None


def _compile_errors(output: str) -> tuple[e.FailedTest, ...]:
    first = re.search(r"(?m)^(?:\S++ )?(error(?:\[E\d+\])?: .*)(?:\n *+--> ([^:\n]+))?", output)
    targets = re.findall(r"(?m)^error: could not compile `(\S+)`( \([^)\n]*\))?", output)
    names = sorted({crate + target.replace(" test)", ")") for crate, target in targets})
    return tuple(e.FailedTest(name, first[1], first[2] or "") for name in names) if first else ()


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
