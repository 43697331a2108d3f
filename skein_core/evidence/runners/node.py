"""The test runner that comes with Node.js: `node --test`, with its reporters tap and spec."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from posixpath import basename

from attrs import frozen

from skein_core import events as e
from skein_core.evidence.runners.output import Unreadable, ended_by, message, require, sections
from skein_core.evidence.runners.row import Runner, Target, files_of, is_inside, matches

_SUMMARY = "^" + "".join(rf"[#ℹ] {word} (\d{{1,9}})\n" for word in ("tests", "suites", "pass"))
_SCRIPT = r"\.[cm]?[jt]sx?$"
_NAMED_AS_TEST = r"(?:^|/)(?:test/.*|test|test-[^/]*|[^/]*[._-]test)\.[cm]?[jt]s$"


@frozen
class _Result:
    """A test, a suite or a file. It is printed after those that it holds."""

    depth: int
    title: str
    is_ok: bool
    is_skipped: bool
    error: str | None = None  # None also where only something inside it failed
    location: str = ""


def _read(text: str) -> Iterator[e.TestRun]:
    """A test with subtests is read as a suite, since the spec reporter prints the two alike."""
    summaries = re.findall(_SUMMARY, text, re.MULTILINE)
    tests, suites, passes = (sum(int(row[at]) for row in summaries) for at in range(3))
    results = list(_tap_results(text) if "\n# suites " in text else _spec_results(text))
    require(len(results) == tests + suites)
    passed = skipped = 0
    failed, titles = [], [""]
    for at, result in reversed(list(enumerate(results))):
        titles[result.depth :] = [result.title]
        if result.error is not None:
            failed.append(_failure(result, titles))
        elif at and results[at - 1].depth > result.depth:
            continue  # counted by the tests inside it
        elif result.is_skipped:
            skipped += 1
        elif not result.is_ok:
            raise Unreadable
        elif not result.depth and re.fullmatch(rf"(?:/.*|\S*){_SCRIPT}", result.title):
            passes -= 1  # a file in which no test ran
        else:
            passed += 1
    if summaries:  # an empty suite looks like a test that passed
        yield e.TestRun("node", max(0, min(passed, passes)), skipped, tuple(reversed(failed)))


def _tap_results(text: str) -> Iterator[_Result]:
    printed = text  # by the process, before the result
    for line, rest in sections(r"^( *+)(ok|not ok) \d+ - (.*)\n(?=\1  ---$)", text):
        indent, status, title = line.groups()
        title, directive, _ = title.partition(" # ")
        block = rest.partition(f"\n{indent}  ...\n")[0] if status != "ok" else ""
        entries = re.findall(rf"(?m)^{indent}  (\w+):(?: \|-)?(.*(?>(?:\n{indent}    .*)*))", block)
        fields = {key: re.sub(r"""(?s)^ (['"`])(.*)\1$""", r"\2", value) for key, value in entries}
        error = None
        if block and not directive and fields.get("failureType") != "subtestsFailed":
            crash = _crash(printed.partition(line[0])[0]) if "exitCode" in fields else ""
            error = crash or ": ".join(fields[key] for key in ("name", "error") if key in fields)
        title, location = re.sub(r"\\([#\\])", r"\1", title), fields.get("location", "")
        yield _Result(len(indent) // 4, title, status == "ok", bool(directive), error, location)
        printed = rest


def _spec_results(text: str) -> Iterator[_Result]:
    """The tree has the nesting. The list after it has the files and errors, in the same order."""
    ending = r"(.*?)( \(\d+\.\d+ms\)( # .*)?)?$"
    entry = rf"(?m)^test at (.*)\n[✖⚠] {ending}((?>(?:\n  .*|\n(?=\n  ))*))"
    details = deque(found for found in re.findall(entry, text) if not found[3])
    for printed, line in ended_by(rf"^( *+)([✔✖﹣⚠]) {ending}", re.sub(entry, "", text)):
        indent, mark, title, time, directive = line.groups()
        error, location = None, ""
        if mark == "✖" and not directive and details and details[0][1] == title:
            location, *_, body = details.popleft()
            error = (_crash(printed) if body.strip() == "'test failed'" else "") or message(body)
        if time or location:
            yield _Result(len(indent) // 2, title, mark != "✖", bool(directive), error, location)
    require(not details)


def _crash(printed: str) -> str:
    """The last error that a dying process printed."""
    causes: list[str] = re.findall(r"(?m)^(?:# |ℹ )?(\w*Error\b.*)", printed)
    return causes[-1] if causes else ""


def _failure(result: _Result, titles: list[str]) -> e.FailedTest:
    """TAP gives absolute paths, so a name holds only the file's base name."""
    file = re.sub(r":\d+:\d+$", "", result.location).removeprefix("file://")
    if re.search(_SCRIPT, result.title) and basename(file) == basename(result.title):
        return e.FailedTest(basename(file), result.error or "", file)
    name = " > ".join([basename(file), *titles] if file else titles)
    return e.FailedTest(name, result.error or "", file, result.title)


def _narrow(places: list[str], options: list[str], targets: Sequence[Target]) -> list[str] | None:
    def is_reached(file: str) -> bool:
        """A file or a glob names tests outright. In a folder, node goes by their names."""
        is_found = is_inside(file, places or ["."]) and re.search(_NAMED_AS_TEST, file)
        return bool(is_found) or matches(file, places)

    files = files_of(targets, is_reached)
    # Node 22 takes these for a glob, and Node 20 understands no escapes.
    if not files or any(re.search(r"[*?\[{\\]|[+@!]\(", file) for file in files):
        return None
    return [*options, *files]


NODE = Runner(
    name="node",
    starts=r"(?:node|tsx)(?=(?: -\S+(?: [^-\s]\S*)?)* --test(?: |$))",
    sign=_SUMMARY,
    read=_read,
    fails_fast=lambda arguments, text_of: False,
    keeps="--test -r= --require= --import= --loader= -C= --conditions= --env-file= --tsconfig= "
    "--test-reporter= --test-name-pattern= --test-skip-pattern= --test-concurrency= "
    "--test-timeout= --test-force-exit --enable-source-maps --expose-gc --no-warnings "
    "--disable-warning= --experimental-strip-types --experimental-transform-types "
    "--experimental-vm-modules --experimental-test-module-mocks",
    drops="--watch --experimental-test-coverage",
    narrow=_narrow,
)
