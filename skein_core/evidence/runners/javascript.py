"""The test runners of JavaScript that a project installs: vitest, jest and mocha."""

import re
from collections.abc import Iterator, Sequence

from skein_core import events as e
from skein_core.evidence.runners.output import ended_by, message, require, sections, tally
from skein_core.evidence.runners.row import Runner, Target, files_of, matches, stops_with

_BAIL = r"(?:--bail|-b)(?![ =](?:0|false)\b)"
_BAIL_SETTING = r"""\bbail["']?\s*:(?!\s*(?:0|false)\b)"""
_ENDINGS = ("js", "cjs", "mjs", "ts", "cts", "mts", "json", "jsonc", "yml", "yaml")


def _starts(program: str, scripts: str) -> str:
    """The program itself, or node with its options and the program's script."""
    return rf"(?:{program}|node(?: -\S+)* \S*node_modules/(?:\.bin/{program}|{scripts}))(?= |$)"


def _settings(*stems: str) -> list[str]:
    return ["package.json", *(f"{stem}.{ending}" for stem in stems for ending in _ENDINGS)]


def _run(
    runner: str, summary: re.Match[str], reports: list[e.FailedTest], others: list[e.FailedTest]
) -> e.TestRun:
    """Of vitest or jest, which count files and tests. `others` are the failures of no test."""
    # jest writes `1 of 9 total` where it leaves out some files, and vitest ends with `(9)`.
    files, tests = (
        tally(re.sub(r"\d+ of ", "", re.sub(r"\((\d+)\)$", r"\1 total", summary[part])))
        for part in ("files", "tests")
    )
    # A repeated name is two tests, or one test with a second error. The count says which.
    firsts = {report.name: report for report in reversed(reports)}
    failed = reports if len(reports) == tests["failed"] else list(firsts.values())
    require(len(failed) == tests["failed"] and files["failed"] <= len(failed) + len(others))
    skipped = tests["skipped"] + tests["todo"] + tests["expected"]
    # Where a suite's hook fails, vitest 1 counts that suite's tests only in the total.
    checked = [files] if others else [files, tests]
    stopped = any(counts.pop("total", 0) > counts.total() for counts in checked)
    return e.TestRun(runner, tests["passed"], skipped, (*failed, *others), stopped)


def _by_title(options: list[str], targets: Sequence[Target]) -> list[str]:
    """The options of vitest or jest, with a filter for these tests if they have none."""
    titles = sorted({re.escape(target.title) for target in targets})
    if "" in titles or any(word.startswith(("-t", "--testNamePattern")) for word in options):
        return options
    return [*options, f"--testNamePattern={'|'.join(titles)}"]


# vitest

_VITEST_SUMMARY = r"^ Test Files  (?P<files>.*)\n {6}Tests  (?P<tests>.*)(?P<errors>\n +Errors  )?"


def _read_vitest(text: str) -> Iterator[e.TestRun]:
    if re.search(r"(?m)^No test files found, exiting", text):
        yield e.TestRun("vitest")
    require("⎯ Failed " not in text.rpartition(" Test Files  ")[2])  # a later run is cut off
    for report, summary in ended_by(_VITEST_SUMMARY, text):
        require(not summary["errors"])  # unhandled ones, which belong to no test
        lists = {head[1]: body for head, body in sections(r"^⎯+ Failed (\w+) \d+ ⎯+$", report)}
        tests, suites = (_vitest_failures(lists.get(kind, "")) for kind in ("Tests", "Suites"))
        yield _run("vitest", summary, tests, suites)


def _vitest_failures(section: str) -> list[e.FailedTest]:
    """Failures with the same error share it: it follows the last of their headings."""
    failed = []
    error = ""
    # A project's name is between bars, or on a colour. A whole file is `name [ name ]`.
    heading = r"^ FAIL  (?:\|([^|\n]+)\| | (\S+)  )?(.*)"
    for found, body in reversed(list(sections(heading, section))):
        error = message(body) or error
        project = f"{found[1] or found[2]}: " if found[1] or found[2] else ""
        file, *titles = found[3].split(" > ")
        file = file.partition(" [ ")[0]
        name = project + " > ".join([file, *titles])
        failed.append(e.FailedTest(name, error, file, titles[-1] if titles else ""))
    return failed[::-1]


def _narrow_vitest(
    places: list[str], options: list[str], targets: Sequence[Target]
) -> list[str] | None:
    """A filter is any part of a path, in either case."""
    command, *rest = places or ["run"]
    filters = rest if command in ("run", "watch", "dev") else places
    parts = [word.removeprefix("./").lower() for word in filters] or [""]
    files = files_of(targets, lambda file: any(part in file.lower() for part in parts))
    if not files or command in ("related", "bench", "list"):
        return None
    return ["run", *files, *_by_title(options, targets), "--coverage.enabled=false", "--bail=0"]


# jest

_JEST_SUMMARY = r"^Test Suites: (?P<files>.*)\nTests: (?P<tests>.*)"


def _read_jest(text: str) -> Iterator[e.TestRun]:
    if re.search(r"(?m)^No tests found, exiting", text):
        yield e.TestRun("jest")
    require(not re.search(r"\n  ● \S", text.rpartition("Test Suites: ")[2]))  # a run is cut off
    for report, summary in ended_by(_JEST_SUMMARY, text):
        tests, unloaded = [], []
        report = report.partition("\nSummary of all failing tests\n")[0]
        # A file's line may end with its time and the heap's size.
        for line, section in sections(r"^ ?FAIL (.*?)(?: \(\d[^()\n]*\))?$", report):
            place = " ".join(line[1].split())
            project, _, rest = place.partition(" ")
            file = rest if rest and "/" not in project else place
            for heading, body in sections(r"^  ● (\S.*)", section):
                body = re.split(r"\n(?! {2}|\n)", body, maxsplit=1)[0]  # while it is indented
                if heading[1] == "Test suite failed to run":
                    cause = body.partition("\n    Details:\n")[2] or body  # after a page of advice
                    unloaded.append(e.FailedTest(place, message(cause), file))
                elif heading[1] != "Console":
                    name, title = f"{place} › {heading[1]}", heading[1].rpartition(" › ")[2]
                    tests.append(e.FailedTest(name, message(body), file, title))
        yield _run("jest", summary, tests, unloaded)


def _narrow_jest(
    places: list[str], options: list[str], targets: Sequence[Target]
) -> list[str] | None:
    """Files are given as patterns, since then a missing one is no error."""
    if not all(re.fullmatch(r"[\w./-]+", place) for place in places):
        return None
    wanted = "|".join(place.removeprefix("./") for place in places)
    files = files_of(targets, lambda file: re.search(wanted, f"/{file}", re.IGNORECASE))
    patterns = [f"(^|/){re.escape(file)}$" for file in files]
    added = ["--passWithNoTests", "--coverage=false", "--bail=0"]
    return [*patterns, *_by_title(options, targets), *added] if files else None


# mocha

_MOCHA_SUMMARY = r"^  \d+ passing \(\d+\w\w?\)\n(?:  \d+ pending\n)?(?:  \d+ failing\n)?"
_MOCHA_HOOK = r'"(?:before|after) (?:all|each)" hook'


def _read_mocha(text: str) -> Iterator[e.TestRun]:
    if re.search(r"(?m)^Error: No test files found", text):
        yield e.TestRun("mocha")
    for _, crash in sections("^ Exception during run: ", text):
        cause = re.search(r"(?m)^\w*Error\b.*", crash)
        unloaded = e.FailedTest("(loading the tests)", cause[0] if cause else message(crash))
        yield e.TestRun("mocha", failed=(unloaded,), stopped_early=True)
    for summary, listing in sections(_MOCHA_SUMMARY, text):
        counts = tally(summary[0])
        blocks = list(sections(r"^  (\d{1,9})\) ", listing))[: counts["failing"]]
        require(len(blocks) == counts["failing"])
        require(all(int(number[1]) == n for n, (number, _) in enumerate(blocks, 1)))
        failed = tuple(_mocha_failure(block) for _, block in blocks)
        # A hook outside of all suites serves every file. An uncaught error may end the run.
        root_hook = rf'(?!"after all"){_MOCHA_HOOK}'
        stopped = any(re.match(root_hook, t.name) or "Uncaught" in t.error for t in failed)
        yield e.TestRun("mocha", counts["passing"], counts["pending"], failed, stopped)


def _mocha_failure(block: str) -> e.FailedTest:
    """Each title has a line, and the last ends with a colon. A hook takes its test's title."""
    heading, *body = re.split(r":\n(?! {7})", block.partition("\n\n\n")[0], maxsplit=1)
    titles = [line.strip() for line in heading.split("\n")]
    hook = re.match(rf'{_MOCHA_HOOK}.*? (?:for|in) "(.*)', titles[-1])
    title = hook[1].removesuffix('"') if hook else titles[-1]
    return e.FailedTest(" > ".join(titles), message("".join(body)), title=title)


def _narrow_mocha(
    places: list[str], options: list[str], targets: Sequence[Target]
) -> list[str] | None:
    """By titles, unless it surely loads each file: its settings may add folders and endings."""
    scripts = "**/*.{js,cjs,mjs}" if "--recursive" in options else "*.{js,cjs,mjs}"
    globs = [*places, *(f"{place}/{scripts}" for place in places or ["test"])]
    files = files_of(targets, lambda file: matches(file, globs))
    if all(target.file in files for target in targets):
        return [*files, *options, "--no-bail"]
    titles = sorted({re.escape(target.title) for target in targets})
    if "" in titles:
        return None
    return [*places, *options, "--no-bail", f"--grep=(?:{'|'.join(titles)})"]


VITEST = Runner(
    name="vitest",
    starts=_starts("vitest", r"vitest/vitest\.mjs"),
    sign=r"^(?: Test Files  |No test files found)",
    read=_read_vitest,
    fails_fast=stops_with(_BAIL, _BAIL_SETTING, _settings("vitest.config", "vite.config")),
    keeps="-c= --config= --dir= --project= -t= --testNamePattern= --reporter= --mode= --pool= "
    "--environment= --exclude= --retry= --maxWorkers= --testTimeout= --globals --dom --silent "
    "--typecheck --passWithNoTests --no-color",
    drops="--run -w --watch --no-watch --bail= --coverage --no-coverage --coverage.enabled",
    narrow=_narrow_vitest,
)
JEST = Runner(
    name="jest",
    starts=_starts("jest", r"jest(?:-cli)?/bin/jest(?:\.js)?"),
    sign=r"^(?:Test Suites: |No tests found)",
    read=_read_jest,
    fails_fast=stops_with(_BAIL, _BAIL_SETTING, _settings("jest.config")),
    keeps="-c= --config= -t= --testNamePattern= -w= --maxWorkers= -i --runInBand --env= "
    "--testEnvironment= --testTimeout= --ci --verbose --silent --colors --no-cache --forceExit "
    "--detectOpenHandles",
    drops="-b --bail --coverage --no-coverage --collectCoverage --watchAll --passWithNoTests",
    narrow=_narrow_jest,
)
MOCHA = Runner(
    name="mocha",
    starts=_starts("_?mocha", r"mocha/bin/_?mocha(?:\.js)?"),
    sign=r"^(?:  \d+ passing \(| Exception during run: |Error: No test files found)",
    read=_read_mocha,
    fails_fast=stops_with(_BAIL, _BAIL_SETTING, _settings(".mocharc")),
    keeps="-r= --require= --import= --loader= --config= -R= --reporter= -t= --timeout= -s= "
    "--slow= -u= --ui= --extension= --file= --ignore= --exclude= --retries= --recursive --exit "
    "-p --parallel --check-leaks --forbid-only -c --color --colors --full-trace",
    drops="-b --bail --no-bail",
    narrow=_narrow_mocha,
)
