"""The test runners of JavaScript: vitest, jest, mocha and `node --test`."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise, takewhile
from posixpath import basename, dirname, normpath

from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.runners.row import Option, Runner, Target, inside, split, total, without

# Reading, for all four

_COUNT = r"(\d{1,9})"
_STACK_OR_SOURCE = r"\s+at |\s*❯ |[\s>]*\d+ *\||\d+: import |⎯"


def _error(text: str) -> str:
    """A message and its diff on one line, without the stack, the source and line numbers."""
    lines = text[:4000].splitlines()
    message = takewhile(lambda line: not re.match(_STACK_OR_SOURCE, line), lines)
    return re.sub(r"(?<=[sx]):\d+:\d+| ?\(\d+:\d+\)", "", " ".join(" ".join(message).split()))


def _crash(printed: str) -> str:
    """The last error that a dying process printed."""
    causes = re.findall(r"(?m)^(?:# |ℹ )?(\w*Error\b.*)", printed)
    return _error(causes[-1]) if causes else ""


def _says(text: str, start: str) -> bool:
    """Whether a line starts so."""
    return text.startswith(start) or f"\n{start}" in text


def _totals(summaries: Iterable[str]) -> Counter[str]:
    """The sums of lines such as `1 failed, 2 passed`, by their words."""
    totals: Counter[str] = Counter()
    for summary in summaries:
        for count, word in re.findall(r"\b(\d{1,9}) (?:of \d+ )?([a-z]+)", summary):
            totals[word] += int(count)
    return totals


def _merged(reports: Iterable[e.FailedTest]) -> list[e.FailedTest]:
    """One failure for each name, with all of its errors."""
    by_name: dict[str, list[e.FailedTest]] = {}
    for report in reports:
        by_name.setdefault(report.name, []).append(report)
    return [
        replace(same[0], error="; ".join(sorted({report.error for report in same})))
        for same in by_name.values()
    ]


def _failures(reports: list[e.FailedTest], count: int) -> list[e.FailedTest] | None:
    """A repeated name is two tests, or one test with two errors. The summary's count says which."""
    tests = reports if len(reports) == count else _merged(reports)
    return tests if len(tests) == count else None


# Arguments, for all four

_CONFIG = ("-c", "--config")


def _split(
    arguments: Sequence[str], takes_value: Collection[str], flags: Collection[str]
) -> tuple[list[Option], list[str]] | None:
    """None where a word may be either a place or the value of an unknown option."""
    for word, following in pairwise(arguments):
        known = word in takes_value or word in flags or word.startswith("--no-") or "=" in word
        if word.startswith("-") and not known and not following.startswith("-"):
            return None
    return split(arguments, takes_value)


def _has(options: Iterable[Option], *names: str) -> bool:
    return any(option.name in names for option in options)


def _files(targets: Iterable[Target]) -> list[str]:
    files = sorted({target.file for target in targets})
    return [f"./{file}" if file.startswith("-") else file for file in files]


def _matches_glob(file: str, glob: str) -> bool:
    """Whether a glob with `*`, `**` and `{a,b}` matches the file."""
    if braces := re.search(r"\{([^{}]*)\}", glob):
        choices = braces[1].split(",")
        return any(_matches_glob(file, glob.replace(braces[0], one, 1)) for one in choices)
    name, _, inner = file.partition("/")
    part, _, rest = normpath(glob).partition("/")
    if part == "**":
        return _matches_glob(file, rest or "*") or (bool(inner) and _matches_glob(inner, glob))
    if inner and rest:
        return fnmatchcase(name, part) and _matches_glob(inner, rest)
    return not inner and not rest and fnmatchcase(name, part)


def _bails(
    settings: Sequence[str], arguments: Sequence[str], text_of: Callable[[str], str]
) -> bool:
    """The command line overrides the usual settings files, and one that it names."""
    typed = re.findall(r"(?<!\S)(--no-bail|--bail|-b)(?![^\s=])[ =]?(\w*)", " ".join(arguments))
    if typed:
        option, value = typed[-1]
        return option != "--no-bail" and value not in ("0", "false")
    named = [one.value for one in split(arguments, _CONFIG)[0] if one.name in _CONFIG]
    setting = r"""\bbail["']?\s*:(?!\s*(?:0|false)\b)"""
    return any(re.search(setting, text_of(file)) for file in [*settings, *named])


def _scripts(*stems: str) -> list[str]:
    endings = ("js", "cjs", "mjs", "ts", "cts", "mts")
    return [f"{stem}.{ending}" for stem in stems for ending in endings]


def _starts(program: str, scripts: str) -> str:
    """The program itself, or node with its options and the program's script."""
    return rf"(?:{program}|node(?: -\S+)* \S*node_modules/(?:\.bin/{program}|{scripts}))(?= |$)"


# vitest

_VITEST_VALUES = (
    "-c --config -r --root --dir -t --testNamePattern --reporter --outputFile --project --bail "
    "--mode --pool --environment --exclude --retry --maxWorkers --minWorkers --testTimeout "
    "--hookTimeout --shard --coverage.reporter --coverage.provider --coverage.include"
)
_VITEST_FLAGS = "--run --coverage --globals --dom --passWithNoTests --typecheck --allowOnly"


def _vitest_reports(section: str) -> list[e.FailedTest]:
    """Failures with the same error share it: it follows the last of their headings."""
    reports = []
    error = ""
    for block in reversed(section.split("\n FAIL  ")[1:]):
        heading, _, body = block.partition("\n")
        error = _error(body) or error
        project = ""
        if label := re.match(r"\|([^|]+)\| | (\S+)  ", heading):  # between bars, or on a colour
            project, heading = f"{label[1] or label[2]}: ", heading[label.end() :]
        file, *titles = heading.split(" > ")
        file = file.partition(" [ ")[0]  # a whole file is `name [ name ]`
        name = project + " > ".join([file, *titles])
        reports.append(e.FailedTest(name, error, file, titles[-1] if titles else ""))
    return reports[::-1]


def _read_vitest(text: str) -> e.TestRun | None:
    if " Test Files  " not in text:
        return e.TestRun("vitest") if _says(text, "No test files found, exiting") else None
    summaries = re.findall(r"(?m)^ Test Files  (.*)\n {6}Tests  (.*)", text)
    counts = _totals(tests for _, tests in summaries)
    reports, suites, unhandled = [], [], []
    parts = re.split(r"(?m)^⎯+ ([A-Z][A-Za-z ]+?)(?: \d+)? ⎯+$", text)
    for heading, section in zip(parts[1::2], parts[2::2], strict=True):
        if heading == "Failed Tests":
            reports += _vitest_reports(section)
        elif heading == "Failed Suites":
            suites += _vitest_reports(section)
        elif heading.endswith(("Error", "Rejection", "Exception")):
            origin = re.search(r'(?m)^This error originated in "(.*)" test file', section)
            file = origin[1] if origin else ""
            name = f"{file} (unhandled error)".lstrip()
            unhandled.append(e.FailedTest(name, _error(section), file))
    tests = _failures(reports, counts["failed"])
    if not summaries or tests is None or ("\n     Errors  " in text and not unhandled):
        return None
    failed_files = _totals(files for files, _ in summaries)["failed"]
    if failed_files > len(tests) + len(suites):
        return None
    return e.TestRun(
        "vitest",
        passed=counts["passed"],
        skipped=counts["skipped"] + counts["todo"] + counts["expected"],
        failed=tuple(tests + _merged(suites) + _merged(unhandled)),
        stopped_early=bool(suites)
        or any(_falls_short(line) for pair in summaries for line in pair),
    )


def _falls_short(summary: str) -> bool:
    """Whether the counts of `1 failed | 2 passed (9)` are less than its total."""
    found = re.search(rf"\({_COUNT}\)$", summary)
    return found is not None and _totals([summary]).total() < int(found[1])


def _only_vitest(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    parts = _split(arguments, _VITEST_VALUES.split(), _VITEST_FLAGS.split())
    if not parts or not all(target.file for target in targets):
        return None
    options, filters = parts
    command = filters[0] if filters else ""
    if command in ("related", "bench", "list") or _has(options, "--shard", "--changed"):
        return None
    if command in ("run", "watch", "dev"):
        filters = filters[1:]
    # A filter is any part of a path, in either case.
    wanted = [word.removeprefix("./").lower() for word in filters] or [""]
    files = _files(one for one in targets if any(word in one.file.lower() for word in wanted))
    options = [option for option in options if not option.name.startswith("--coverage")]
    kept = without(options, ("--bail", "--run", "--watch", "-w", "--ui", "--no-coverage"))
    return ["run", *files, *kept, "--coverage.enabled=false", "--bail=0"] if files else None


# jest

_JEST_VALUES = (
    "-c --config --rootDir -t --testNamePattern -w --maxWorkers --env --testEnvironment "
    "--testTimeout --outputFile --shard --changedSince --coverageDirectory --coverageThreshold "
    "--collectCoverageFrom --testPathPattern --testPathPatterns --selectProjects"
)
_JEST_FLAGS = (
    "-i --runInBand --ci --verbose --silent --coverage --bail -b --forceExit --colors "
    "--detectOpenHandles --passWithNoTests --runTestsByPath"
)
# With these, the command line does not tell which files may run.
_JEST_SELECTORS = (
    "--shard -o --onlyChanged --changedSince --lastCommit -f --onlyFailures --findRelatedTests "
    "--testPathIgnorePatterns --ignoreProjects --projects"
)


def _jest_reports(text: str) -> list[e.FailedTest]:
    reports = []
    place = file = ""
    is_repeat = False
    parts = re.split(r"(?m)^( ?FAIL .*|  ● \S.*|Summary of all failing tests$|Test Suites: )", text)
    for heading, body in zip(parts[1::2], parts[2::2], strict=True):
        if heading.startswith(("Summary", "Test Suites")):
            is_repeat = heading.startswith("Summary")
        elif not heading.startswith("  ● "):
            line = re.sub(r" \(\d[^()]*\)$", "", heading)  # the time and the heap's size
            place = " ".join(line.split()[1:])
            project, _, rest = place.partition(" ")
            file = rest if rest and "/" not in project else place
        elif is_repeat or heading == "  ● Console":
            continue
        elif heading == "  ● Test suite failed to run":
            cause = body.partition("\n    Details:\n")[2] or body  # after a page of advice
            reports.append(e.FailedTest(place, _jest_error(cause), file))
        else:
            path = heading.removeprefix("  ● ")
            title = path.rpartition(" › ")[2]
            reports.append(e.FailedTest(f"{place} › {path}", _jest_error(body), file, title))
    return reports


def _jest_error(body: str) -> str:
    """An error without a stack ends where the indentation does."""
    return _error(re.split(r"\n(?! {2}|\n)", body, maxsplit=1)[0])


def _read_jest(text: str) -> e.TestRun | None:
    if "Test Suites: " not in text:
        return e.TestRun("jest") if _says(text, "No tests found, exiting") else None
    summaries = re.findall(r"(?m)^Test Suites: (.*)\nTests: (.*)", text)
    files = _totals(re.sub(r"\b\d+ of ", "", files) for files, _ in summaries)
    counts = _totals(tests for _, tests in summaries)
    reports = _jest_reports(text)
    unloaded = _merged(report for report in reports if not report.title)
    tests = _failures([report for report in reports if report.title], counts["failed"])
    if not summaries or tests is None or files["failed"] > len(tests) + len(unloaded):
        return None
    reached = files["failed"] + files["passed"] + files["skipped"]
    return e.TestRun(
        "jest",
        passed=counts["passed"],
        skipped=counts["skipped"] + counts["todo"],
        failed=tuple(tests + unloaded),
        stopped_early=bool(unloaded) or reached < files["total"],
    )


def _only_jest(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    arguments = [
        word
        for before, word in pairwise(["", *arguments])
        if not (before in ("--bail", "-b", "--coverage") and re.fullmatch(r"\d+|true|false", word))
    ]
    parts = _split(arguments, _JEST_VALUES.split(), _JEST_FLAGS.split())
    if not parts or _has(parts[0], *_JEST_SELECTORS.split()):
        return None
    if not all(target.file for target in targets):
        return None
    options, patterns = parts
    path_options = ("--testPathPattern", "--testPathPatterns")
    patterns += [option.value for option in options if option.name in path_options]
    if _has(options, "--runTestsByPath"):
        files = _files(inside(targets, patterns))
    else:
        try:
            wanted = re.compile("|".join(one.removeprefix("./") for one in patterns), re.IGNORECASE)
        except re.error:
            return None
        reached = sorted({one.file for one in targets if wanted.search(f"/{one.file}")})
        files = [f"(^|/){re.escape(file)}$" for file in reached]  # a missing one is no error
    dropped = (
        "-b --bail --no-bail --coverage --no-coverage --collectCoverage --watch --watchAll "
        "--passWithNoTests"
    )
    kept = without(options, (*dropped.split(), *path_options))
    added = ["--passWithNoTests", "--coverage=false", "--bail=0"]
    return [*files, *kept, *added] if files else None


# mocha

_MOCHA_VALUES = (
    "-r --require -R --reporter -O --reporter-option --reporter-options -t --timeout -s --slow "
    "-u --ui -g --grep -f --fgrep -j --jobs -n --node-option --config --package --extension "
    "--file --ignore --exclude --retries --spec --import --loader"
)
_MOCHA_FLAGS = (
    "--recursive --exit -b --bail -p --parallel --check-leaks --forbid-only --forbid-pending "
    "-c --color --colors --full-trace -i --invert -S --sort --fail-zero"
)
_MOCHA_SETTINGS = ("js", "cjs", "mjs", "json", "jsonc", "yml", "yaml")
_MOCHA_HOOK = r'"(?:before|after) (?:all|each)" hook'


def _mocha_failure(block: str) -> e.FailedTest:
    """Each title has a line, and the last ends with a colon. A hook takes its test's title."""
    heading, *body = re.split(r":\n(?! {7})", block.partition("\n\n\n")[0], maxsplit=1)
    titles = [line.strip() for line in heading.split("\n")]
    hook = re.match(rf'{_MOCHA_HOOK}.*? (?:for|in) "(.*)', titles[-1])
    title = hook[1].removesuffix('"') if hook else titles[-1]
    return e.FailedTest(" > ".join(titles), _error("".join(body)), title=title)


def _read_mocha(text: str) -> e.TestRun | None:
    runs = [e.TestRun("mocha")] if _says(text, "Error: No test files found") else []
    for crash in text.split("\n Exception during run: ")[1:]:
        unloaded = e.FailedTest("(loading the tests)", _crash(crash[:4000]) or _error(crash))
        runs.append(e.TestRun("mocha", failed=(unloaded,), stopped_early=True))
    summary = (
        rf"(?m)^  {_COUNT} passing \(\d+\w\w?\)\n(?:  {_COUNT} pending\n)?(?:  {_COUNT} failing\n)?"
    )
    parts = re.split(summary, text) if " passing (" in text else []
    for at in range(1, len(parts), 4):
        passed, pending, failing = (int(count or 0) for count in parts[at : at + 3])
        listing = re.split(r"(?m)^  (\d+)\) ", parts[at + 3])[1 : 2 * failing + 1]
        if len(listing) < 2 * failing or listing[::2] != [str(n + 1) for n in range(failing)]:
            return None
        failed = tuple(map(_mocha_failure, listing[1::2]))
        stopped = any(re.search(_MOCHA_HOOK, one.name) or "Uncaught" in one.error for one in failed)
        runs.append(e.TestRun("mocha", passed, pending, failed, stopped_early=stopped))
    return total(runs) if runs else None


def _mocha_surely_loads(file: str, places: Sequence[str], options: Sequence[Option]) -> bool:
    """Its settings may add folders and endings, which the arguments do not show."""
    if any(normpath(place) == file or _matches_glob(file, place) for place in places):
        return True
    folders = [normpath(place) for place in places or ["test"]]
    is_under = _has(options, "--recursive") and inside([Target(file)], folders)
    return file.endswith((".js", ".cjs", ".mjs")) and bool(is_under or dirname(file) in folders)


def _only_mocha(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    parts = _split(arguments, _MOCHA_VALUES.split(), _MOCHA_FLAGS.split())
    if not parts:
        return None
    options, places = parts
    places += [option.value for option in options if option.name == "--spec"]
    kept = without(options, ("--spec", "-b", "--bail", "--no-bail", "-w", "--watch", "--fail-zero"))
    sure = [one for one in targets if one.file and _mocha_surely_loads(one.file, places, options)]
    unsure = [one for one in targets if one not in sure and (not one.file or inside([one], places))]
    if not unsure:
        return [*_files(sure), *kept, "--no-bail"] if sure else None
    titles = sorted({target.title for target in sure + unsure})
    if "" in titles or _has(options, "-g", "--grep", "-f", "--fgrep", "-i", "--invert"):
        return None
    return [*places, *kept, "--no-bail", f"--grep=(?:{'|'.join(map(re.escape, titles))})"]


# node --test

_NODE_VALUES = (
    "-r --require --import --loader --experimental-loader -C --conditions --env-file --tsconfig "
    "--test-reporter --test-reporter-destination --test-name-pattern --test-skip-pattern "
    "--test-concurrency --test-timeout --test-shard --test-isolation --test-global-setup "
    "--test-coverage-include --test-coverage-exclude --test-coverage-lines "
    "--test-coverage-branches --test-coverage-functions --disable-warning"
)
_NODE_FLAGS = (
    "--test --test-only --test-force-exit --watch --enable-source-maps --expose-gc "
    "--experimental-test-coverage --experimental-strip-types --experimental-transform-types "
    "--experimental-vm-modules --experimental-test-module-mocks --trace-warnings"
)
_SCRIPT = r"\.[cm]?[jt]sx?$"


@frozen
class _Result:
    """One of node's tests, suites or files. It is printed after those that it holds."""

    depth: int
    title: str
    is_skipped: bool
    error: str | None = None  # None also where only something inside it failed
    file: str = ""


def _location(text: str) -> str:
    return re.sub(r":\d+:\d+$", "", text).removeprefix("file://")


def _tap_results(text: str) -> list[_Result]:
    results = []
    parts = re.split(r"(?m)^( *+)(ok|not ok) \d+ - (.*)\n(?=\1  ---$)", text)
    for at in range(1, len(parts), 4):
        indent, status, line, rest = parts[at : at + 4]
        title, directive, _ = line.partition(" # ")
        title = re.sub(r"\\([#\\])", r"\1", title)
        error, file = None, ""
        if status == "not ok" and not directive:
            block = rest.partition(f"\n{indent}  ...\n")[0]
            entries = re.findall(
                rf"(?m)^{indent}  (\w+):(?: \|-)?(.*(?:\n{indent}    .*)*+)", block
            )
            fields = {
                key: re.sub(r"""(?s)^(['"`])(.*)\1$""", r"\2", value.strip())
                for key, value in entries
            }
            file = _location(fields.get("location", ""))
            if fields.get("failureType") != "subtestsFailed":
                crash = _crash(parts[at - 1]) if "exitCode" in fields else ""
                message = ": ".join(fields[key] for key in ("name", "error") if key in fields)
                error = crash or _error(" ".join(message.split()))
        results.append(_Result(len(indent), title, bool(directive), error, file))
    return results


def _spec_results(text: str) -> list[_Result]:
    """The tree has the nesting. The list after it has the files and errors, in the same order."""
    line = r"(.*?)(?: \(\d+\.\d+ms\)( # .*)?)?$"
    entry = rf"(?m)^test at (.*)\n[✖⚠] {line}((?:\n  .*|\n(?=\n  ))*+)"
    details = deque(found for found in re.findall(entry, text) if not found[2])
    results = []
    parts = re.split(r"(?m)^( *+)([✔✖﹣⚠▶]) (.*)", re.sub(entry, "", text))
    for at in range(1, len(parts), 4):
        indent, mark, rest = parts[at : at + 3]
        title, directive = re.findall(line, rest)[0]
        is_timed = title != rest
        # Early versions of Node 20 end a suite with the mark that began it.
        may_have_failed = mark == "✖" or (mark == "▶" and is_timed)
        if may_have_failed and not directive and details and details[0][1] == title:
            location, _, _, body = details.popleft()
            crash = _crash(parts[at - 1]) if body.strip() == "'test failed'" else ""
            error = crash or _error(body)
            results.append(_Result(len(indent), title, False, error, _location(location)))
        elif is_timed:
            results.append(_Result(len(indent), title, bool(directive)))
    return [] if details else results


def _node_failure(result: _Result, titles: list[str]) -> e.FailedTest:
    """TAP gives absolute paths, so a name holds only the file's base name."""
    error = result.error or ""
    if re.search(_SCRIPT, result.title) and f"/{result.file}".endswith(
        f"/{basename(result.title)}"
    ):
        return e.FailedTest(basename(result.file), error, result.file)
    name = " > ".join([basename(result.file), *titles] if result.file else titles)
    return e.FailedTest(name, error, result.file, result.title)


def _read_node(text: str) -> e.TestRun | None:
    """A test with subtests is read as a suite, since the spec reporter prints the two alike."""
    if " duration_ms " not in text:
        return None
    words = ("tests", "suites", "pass", "fail", "cancelled")
    summaries = re.findall("(?m)^" + "".join(rf"[#ℹ] {word} (\d{{1,9}})\n" for word in words), text)
    if not summaries:
        return None
    tests, suites, passes, fails, cancelled = (
        sum(map(int, column)) for column in zip(*summaries, strict=True)
    )
    results = _tap_results(text) if "\n# suites " in text else _spec_results(text)
    if len(results) != tests + suites:
        return None
    passed = skipped = 0
    failed = []
    path: list[int] = []  # of a result and those that hold it, their places in the list
    failing: set[int] = set()
    for at, result in reversed(list(enumerate(results))):
        path = [*(outer for outer in path if results[outer].depth < result.depth), at]
        if result.error is not None:
            failed.append(_node_failure(result, [results[outer].title for outer in path]))
            failing.update(path)
        elif at and results[at - 1].depth > result.depth:
            continue  # counted by the tests inside it
        elif result.is_skipped:
            skipped += 1
        elif not result.depth and re.fullmatch(rf"(?:/.*|\S*){_SCRIPT}", result.title):
            passes -= 1  # a file in which no test ran
        else:
            passed += 1
    if fails + cancelled > len(failing):
        return None
    return e.TestRun(
        "node",
        passed=max(0, min(passed, passes)),  # an empty suite looks like a test that passed
        skipped=skipped,
        failed=tuple(reversed(failed)),
        stopped_early=any(not test.title or "before its parent" in test.error for test in failed),
    )


def _node_reaches(place: str, file: str) -> bool:
    """A file or a glob names tests outright. In a folder, node goes by their names."""
    if normpath(place) == file or _matches_glob(file, place):
        return True
    named_as_test = r"(?:^|/)(?:test/.*|test|test-[^/]*|[^/]*[._-]test)\.[cm]?[jt]s$"
    return bool(inside([Target(file)], [place]) and re.search(named_as_test, file))


def _only_node(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    parts = _split(arguments, _NODE_VALUES.split(), _NODE_FLAGS.split())
    if not parts or _has(parts[0], "--test-shard") or not all(one.file for one in targets):
        return None
    options, places = parts
    files = _files(
        target
        for target in targets
        if any(_node_reaches(place, target.file) for place in places or ["."])
    )
    # Node 22 takes these for a glob or an option, and Node 20 understands no escapes.
    if not files or any(re.search(r"[*?\[{\\]|[+@!]\(|^\./-", file) for file in files):
        return None
    options = [option for option in options if "test-coverage" not in option.name]
    return [*without(options, ("--watch",)), *files]


RUNNERS = (
    Runner(
        name="vitest",
        starts=_starts("vitest", r"vitest/vitest\.mjs"),
        read=_read_vitest,
        fails_fast=partial(_bails, _scripts("vitest.config", "vite.config")),
        only=_only_vitest,
    ),
    Runner(
        name="jest",
        starts=_starts("jest", r"jest(?:-cli)?/bin/jest(?:\.js)?"),
        read=_read_jest,
        fails_fast=partial(_bails, [*_scripts("jest.config"), "jest.config.json", "package.json"]),
        only=_only_jest,
    ),
    Runner(
        name="mocha",
        starts=_starts("_?mocha", r"mocha/bin/_?mocha(?:\.js)?"),
        read=_read_mocha,
        fails_fast=partial(
            _bails, ["package.json", *(f".mocharc.{end}" for end in _MOCHA_SETTINGS)]
        ),
        only=_only_mocha,
    ),
    Runner(
        name="node",
        starts=r"(?:node|tsx)(?=(?: -\S+(?: [^-\s]\S*)?)* --test(?: |$))",
        read=_read_node,
        fails_fast=lambda arguments, text_of: False,
        only=_only_node,
    ),
)
