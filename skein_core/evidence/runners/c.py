"""The test runner of CMake's projects: ctest."""

import re
from collections.abc import Iterator, Sequence

from skein_core import events as e
from skein_core.evidence.runners.output import require, sections
from skein_core.evidence.runners.row import Runner, Target, stops_with

_RESULT = r"^ *+(?:\d++/(\d{1,9}) ++)?Test ++#\d++: (.{1,999}?) \.++((?:\*\*\*|   |Sub).*)"
_AFTER_PRINTED = r"(?m)^(?: ++Start ++\d+: |test \d+$|\d++% tests passed)"
_SUMMARY = r"(?m)^\d++% tests passed(?:, (\d+) tests? failed)? out of (\d+)$"
_DISABLED = "Not Run (Disabled)"


def _read(text: str) -> Iterator[e.TestRun]:
    for _, report in sections(r"^Test project .*", text):
        require(re.search(r"(?m)^(?:Total Test time |No tests were found)", report))
        results, planned = {}, 0
        for line, after in sections(_RESULT, report):  # a test's last attempt counts
            status = line[3].removesuffix(" sec").rstrip("0123456789.").strip("* ")
            results[line[2]] = status, re.split(_AFTER_PRINTED, after, maxsplit=1)[0]
            planned = int(line[1] or planned)
        failed = tuple(
            e.FailedTest(name, f"{status} {printed}", title=name)
            for name, (status, printed) in results.items()
            if status not in ("Passed", "Skipped", _DISABLED)
        )
        statuses = [status for status, _ in results.values()]
        passed, disabled = statuses.count("Passed"), statuses.count(_DISABLED)
        failures, ran = (re.findall(_SUMMARY, report) or [("0", "0")])[-1]
        require((failures or "0", ran) == (str(len(failed)), str(len(results) - disabled)))
        skipped = statuses.count("Skipped") + disabled
        yield e.TestRun("ctest", passed, skipped, failed, stopped_early=len(results) < planned)


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    """Only ctest's own names can be run: a source file does not say what its tests are called."""
    if any(target.file or not target.title for target in targets):
        return None
    return [*options, "-R", f"^({'|'.join(re.escape(target.title) for target in targets)})$"]


CTEST = Runner(
    name="ctest",
    starts=r"ctest(?= |$)",
    sign=r"^Test project ",
    read=_read,
    fails_fast=stops_with("--stop-on-failure"),
    keeps="--test-dir= --preset= -C= --build-config= -j= --parallel= -E= -L= -LE= --timeout= "
    "-V -VV --verbose --output-on-failure",
    drops="--stop-on-failure --no-tests=",
    narrow=_narrow,
)
