"""The test runner of CMake's projects: ctest."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, matching, split, total

_LANDMARK = (
    r"(?m)^(?:(?P<start>Test project .*)"
    r"| *+(?:\d++/(?P<planned>\d++) ++)?Test ++#\d++: (?P<name>.{1,999}?) \.++"
    r"(?P<status>(?:\*\*\*|   |Sub).*)"
    r"|\d++% tests passed(?:, (?P<failed>\d+) tests? failed)? out of (?P<ran>\d+)"
    r"|(?P<end>Total Test time \(real\) = .*|No tests were found!!!)"
    r"| ++Start ++\d+: .*|test \d+)$"
)
_SKIPPED = ("Skipped", "Not Run (Disabled)")


def _read(output: str) -> e.TestRun | None:
    if "Test project " not in output:
        return None
    runs = []
    started: list[list[tuple[re.Match[str], str]]] = []  # all but the first were printed by a test
    for mark, after in pairwise([*re.finditer(_LANDMARK, output), None]):
        assert mark
        if mark["start"]:
            started.append([])
        elif started and mark["end"]:
            marks = started.pop()
            if not started:
                runs.append(_run(marks))
        elif started:
            started[-1].append((mark, output[mark.end() : after.start() if after else None]))
    return total([run for run in runs if run]) if runs and all(runs) and not started else None


def _run(marks: list[tuple[re.Match[str], str]]) -> e.TestRun | None:
    """From one run's landmarks, each with the text after it. A test's last attempt counts."""
    results = {mark["name"]: (_status(mark), printed) for mark, printed in marks if mark["name"]}
    statuses = [status for status, _ in results.values()]
    failed = tuple(
        e.FailedTest(name, f"{status} {printed}", title=name)
        for name, (status, printed) in results.items()
        if status not in ("Passed", *_SKIPPED)
    )
    summaries = [(int(mark["ran"]), int(mark["failed"] or 0)) for mark, _ in marks if mark["ran"]]
    ran = len(statuses) - statuses.count("Not Run (Disabled)")
    if (summaries[-1] if summaries else (0, 0)) != (ran, len(failed)):
        return None
    planned = max((int(mark["planned"] or 0) for mark, _ in marks), default=0)
    skipped = sum(status in _SKIPPED for status in statuses)
    return e.TestRun("ctest", statuses.count("Passed"), skipped, failed, len(results) < planned)


def _status(mark: re.Match[str]) -> str:
    return mark["status"].removesuffix(" sec").rstrip("0123456789.").strip("* ")


def _fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    return "--stop-on-failure" in arguments


def _only(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    """Only ctest's own names can be run: a source file does not say what its tests are called."""
    options, _ = split(arguments, {"-R", "--tests-regex"})
    values = {option.name: option.value for option in options}
    if values.keys() & {"-I", "--tests-information", "-U", "--union", "--rerun-failed"}:
        return None
    if any(target.file or not target.title for target in targets):
        return None
    pattern = values.get("-R") or values.get("--tests-regex", "")
    names = "|".join(map(re.escape, matching(pattern, sorted({t.title for t in targets}))))
    words = [word for word in arguments if word not in ("--stop-on-failure", "--no-tests=error")]
    return [*words, "-R", f"^({names})$"] if names else None  # the last -R counts


RUNNERS = (
    Runner(
        name="ctest",
        starts=r"ctest(?= |$)",
        read=_read,
        fails_fast=_fails_fast,
        only=_only,
        captured=r"(?ms)^Test project .*?(?=^Total Test time |^No tests were found|\Z)",
    ),
)
