"""The test runner of Python's standard library: unittest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from skein_core import events as e
from skein_core.evidence.runners.output import ended_by, require, sections
from skein_core.evidence.runners.row import Runner, Target, stops_with

_SUMMARY = r"^Ran (\d{1,9}) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)"
_HEADING = r"^={70}\n(?:ERROR|FAIL|UNEXPECTED SUCCESS): (\S++) \(([^\s)]*+)\)(.*)"
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")


def _read(text: str) -> Iterator[e.TestRun]:
    for report, summary in ended_by(rf"{_SUMMARY}|\Z", text):
        listed = [_failure(heading, body) for heading, body in sections(_HEADING, report)]
        numbers = re.findall(r"(\w[a-z ]{1,20})=(\d{1,9})", summary[2] or "")
        counts = Counter({word: int(number) for word, number in numbers})
        skipped = counts["skipped"] + counts["expected failures"]
        require(len(listed) == counts.total() - skipped)
        own = {test.name: test for test in listed if not test.within}  # teardown may fail too
        failed = (*own.values(), *(test for test in listed if test.within))
        counted = {test.within or test.name for test in failed if not test.name.endswith(_FIXTURES)}
        if summary[1]:
            passed = max(int(summary[1]) - skipped - len(counted), 0)
            yield e.TestRun("unittest", passed, skipped, failed)


def _failure(heading: re.Match[str], body: str) -> e.FailedTest:
    title, place, subtest = heading.groups()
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


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    """Adds `-k` patterns, so that the tests are found, and named, as in the user's own run."""
    if Target("") in targets:
        return None
    words = [*places, *options]
    for target in targets:
        module = PurePosixPath(target.file.removesuffix("/__init__.py")).stem
        words += ["-k", f"*{module}.*.{target.title or '*'}"]
    return words


UNITTEST = Runner(
    name="unittest",
    starts=r"(?:python|pypy)[\d.]*(?: -[WX] ?\S+| -[bBdEIOPqsSu]+)* -m ?unittest(?= |$)",
    sign=_SUMMARY,
    read=_read,
    fails_fast=stops_with(r"-[vqcb]*f\w*|--failfast"),
    keeps="-s= --start-directory= -p= --pattern= -t= --top-level-directory= -v --verbose -q "
    "--quiet -b --buffer -c --catch --locals",
    drops="-f --failfast",
    narrow=_narrow,
)
