"""The test runners of Java: Maven's Surefire and Failsafe, and Gradle."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from skein_core import events as e
from skein_core.evidence.runners.row import Runner, Target, split, without

_COUNT = r"(\d{1,9})"
_COMPILE_ERROR = (
    r"(?m)^(?:\[ERROR\] |e: )?(?:file://)?(/.+?\.(?:java|kt))"
    r"(?::\[\d+,\d+\]|:\d+: error:|:\d+:\d+|: \(\d+, \d+\):?) (.*)"
)


def _error(trace: str) -> str:
    """The exception and its message, on one line."""
    return " ".join(re.split(r"\n\s+at |\n\[[A-Z]+\] ", trace[:4000], maxsplit=1)[0].split())


def _uncompiled(text: str) -> list[e.FailedTest]:
    """Each file that does not compile, with its first error."""
    errors: dict[str, str] = {}
    if "Compilation " in text:
        for file, error in re.findall(_COMPILE_ERROR, text):
            errors.setdefault(file, error)
    return [
        e.FailedTest(file.rpartition("/src/")[2], error, file) for file, error in errors.items()
    ]


def _test_class(file: str) -> tuple[str, str]:
    """The module's folder and the class's full name, or two empty strings for another file."""
    found = re.fullmatch(r"(?:(.*)/)?src/test/\w+/(\w[\w/]*)\.(?:java|kt|groovy|scala)", file)
    return (found[1] or "", found[2].replace("/", ".")) if found else ("", "")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern selects the whole class, by its full name or its simple one."""
    names = (name, name.rpartition(".")[2])
    return bool(name) and any(fnmatchcase(one, pattern) for one in names for pattern in patterns)


# Maven

_MAVEN_VALUES = (
    "-D --define -P --activate-profiles -f --file -s --settings -gs --global-settings "
    "-pl --projects -rf --resume-from -T --threads -t --toolchains -l --log-file"
)
_TESTING_PHASES = {"test", "package", "integration-test", "verify", "install", "deploy"}
_SUREFIRE_CLASSES = ("Test*", "*Test", "*Tests", "*TestCase")


def _maven_failure(label: str, owner: str, trace: str) -> e.FailedTest:
    """Versions write `method(class)`, `method`, or `class.method`. Parameters follow a method."""
    outer = owner.partition("$")[0]  # a wide run lists a nested class's tests under this one
    label = label.removesuffix(f"({owner})")
    name = label if label.startswith(outer) else f"{outer}.{label}"
    method = re.split(r"[(\[{]", name, maxsplit=1)[0].rpartition(".")[2]
    return e.FailedTest(name, _error(trace), title=method)


def _maven_failures(text: str) -> list[e.FailedTest]:
    """Each follows the line that sums up its class."""
    failed = []
    owner = ""
    parts = re.split(r"(?m)^(?:\[ERROR\] )?(.* <<< (?:FAILURE|ERROR)!.*)", text)
    for line, trace in zip(parts[1::2], parts[2::2], strict=True):
        if line.startswith("Tests run: "):
            owner = line.partition("- in ")[2]
        else:
            label = line.partition(" Time elapsed: ")[0].removesuffix(" --").strip()
            failed.append(_maven_failure(label, owner, trace))
    return failed


def _read_maven(text: str) -> e.TestRun | None:
    if "Tests run: " not in text and "] BUILD " not in text and "COMPILATION ERROR" not in text:
        return None
    summary = rf"Tests run: {_COUNT}, Failures: {_COUNT}, Errors: {_COUNT}, Skipped: {_COUNT}"
    totals = re.findall(rf"(?m)^(?:\[[A-Z]+\] )?{summary}(?:, Flakes: \d+)?$", text)
    ran, failures, errors, skipped = (sum(int(row[at]) for row in totals) for at in range(4))
    failed, uncompiled = _maven_failures(text), _uncompiled(text)
    if len(failed) != failures + errors or "The forked VM terminated" in text:
        return None
    has_surefire = re.search(r"(?m)^\[INFO\] --- (?:maven-)?surefire", text)
    if not (totals or uncompiled or (has_surefire and " T E S T S" not in text)):
        return None
    # With `-q`, the modules that pass print nothing.
    hides_modules = "<args> -r" in text and "[INFO] " not in text
    return e.TestRun(
        "maven",
        passed=None if hides_modules and totals else ran - len(failed) - skipped,
        skipped=skipped,
        failed=(*failed, *uncompiled),
        stopped_early=bool(uncompiled or re.search(r"(?m)^\[INFO\] .* SKIPPED$", text)),
    )


def _maven_fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    """A failure keeps the later modules from being tested, and Failsafe's tests from running."""
    words, pom = {*arguments, *text_of(".mvn/maven.config").split()}, text_of("pom.xml")
    if any("skipAfterFailureCount" in text for text in (pom, *words)):
        return True
    if words & {"-Dmaven.test.failure.ignore", "-Dmaven.test.failure.ignore=true"}:
        return False
    if "failsafe" in pom and words & (_TESTING_PHASES - {"test", "package"}):
        return True
    return "<module>" in pom and not words & {"-fae", "--fail-at-end", "-fn", "--fail-never"}


def _only_maven(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    options, goals = split(arguments, _MAVEN_VALUES.split())
    selections = [option for option in options if option.value.startswith("test=")]
    selected = selections[-1].value.removeprefix("test=") if selections else ""
    if not _TESTING_PHASES.intersection(goals) or "!" in selected:
        return None
    patterns = selected.split(",") if selected else _SUREFIRE_CLASSES
    tests: set[str] = set()
    for target in targets:
        if target.file:
            name = _test_class(target.file)[1]
            if _matches(name, patterns):
                tests |= {name, f"{name}$*"}  # with its nested classes
        elif not re.fullmatch(r"\w+", target.title) or "#" in selected:
            return None
        elif _matches(target.title, patterns) and target.title[0].isupper():
            tests.add(target.title)  # a class whose set-up failed
        else:
            methods = f"{target.title}+{target.title}[*]"  # with JUnit 4's parameters
            tests |= {f"{one}{nested}#{methods}" for one in patterns for nested in ("", "$*")}
    dropped = {
        "-q",
        "--quiet",
        "-ff",
        "--fail-fast",
        "-fae",
        "--fail-at-end",
        "-fn",
        "--fail-never",
    }
    kept = [
        word
        for option in options
        if option not in selections and "skipAfterFailureCount" not in option.value
        if option.words[0] not in dropped
        for word in option.words
    ]
    lenient = ["--fail-at-end", "-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"]
    return [*kept, *lenient, "test", f"-Dtest={','.join(sorted(tests))}"] if tests else None


# Gradle

_GRADLE_VALUES = (
    "--tests -x --exclude-task -p --project-dir -P --project-prop -D --system-prop -I "
    "--init-script -g --gradle-user-home --console --warning-mode --max-workers --include-build"
)
_TEST_TASK = r".*:(?:test|(?!compile|clean|process|generate|assemble|\w+For[A-Z])\w+Test)"


def _gradle_failures(task: str, output: str) -> list[e.FailedTest]:
    failed = []
    for line, trace in re.findall(r"(?m)^(\S.*) FAILED$((?:\n(?:    .*)?$)*+)", output):
        titles = line.split(" > ")
        if len(titles) > 1:
            # The parameters of one case are in brackets, after its method or below it.
            method = next((one for one in titles[::-1] if not one.startswith("[")), line)
            call = re.match(r"(\w+)[(\[]", method)
            title = call[1] if call else method
            failed.append(e.FailedTest(f"{task} {line}", _error(trace), title=title))
    return failed


def _read_gradle(text: str) -> e.TestRun | None:
    """Gradle counts the tests of a task only where one of them fails."""
    if "\nBUILD SUCCESSFUL in " not in text and "\nBUILD FAILED in " not in text:
        return None
    parts = re.split(r"(?m)^(?:> Task )?(:[\w:.-]+)(?: ([A-Z-]+))?$", text)
    outcomes: dict[str, str | None] = {}
    failed = []
    for task, outcome, output in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        failed += _gradle_failures(task, output)
        if re.fullmatch(_TEST_TASK, task):
            outcomes[task] = outcome
    summary = rf"(?m)^{_COUNT} tests? completed, {_COUNT} failed(?:, {_COUNT} skipped)?$"
    totals = re.findall(summary, text)
    ran, failures, skipped = (sum(int(row[at] or 0) for row in totals) for at in range(3))
    uncompiled = _uncompiled(text)
    tasks = Counter(outcomes.values())
    uncounted = tasks[None] + tasks["FAILED"] - len(totals)
    empty = text.count("\n> No tests found for given includes")
    reused = tasks["UP-TO-DATE"] + tasks["FROM-CACHE"]
    if len(failed) != failures or tasks["FAILED"] > len(totals) + empty:
        return None
    if not (totals or uncompiled or uncounted or (outcomes and not reused)):
        return None
    return e.TestRun(
        "gradle",
        passed=None if uncounted > empty or reused else ran - failures - skipped,
        skipped=skipped,
        failed=(*failed, *uncompiled),
        stopped_early=bool(uncompiled),
    )


def _only_gradle(arguments: Sequence[str], targets: Sequence[Target]) -> list[str] | None:
    """A task fails if its filter finds no test, so each gets its own classes and no titles."""
    options, tasks = split(arguments, _GRADLE_VALUES.split())
    if any(option.name in ("-p", "--project-dir") for option in options):
        return None
    if not all(target.file for target in targets):
        return None
    filters = [option.value for option in options if option.name == "--tests"]
    if filters and len(set(tasks) - {"clean", "cleanTest"}) > 1:
        return None  # each filter belongs to the task before it
    excluded = {one.value.lstrip(":") for one in options if one.name in ("-x", "--exclude-task")}
    words: list[str] = []
    for folder, name in sorted({_test_class(target.file) for target in targets}):
        project = f"{folder.replace('/', ':')}:" if folder else ""
        reaching = {
            f"{start}{end}"
            for start in ("", project, f":{project}")
            for end in ("test", "check", "build")
        }
        is_reached = reaching.intersection(tasks) and not excluded & {
            "test",
            "check",
            f"{project}test",
        }
        if is_reached and _matches(name, filters or (*_SUREFIRE_CLASSES, "*Spec", "*IT")):
            if f":{project}test" not in words:
                words += [f":{project}cleanTest", f":{project}test"]
            words.append(f"--tests={name}")
    dropped = (
        "--tests",
        "--fail-fast",
        "--continue",
        "-q",
        "--quiet",
        "--build-cache",
        "-t",
        "--continuous",
    )
    return [*words, *without(options, dropped), "--continue", "--no-build-cache"] if words else None


def _gradle_fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    script = text_of("build.gradle") + text_of("build.gradle.kts")
    is_set = re.search(r"\bfailFast\b(?![ =(]*false)", script)
    return "--continue" not in arguments or "--fail-fast" in arguments or bool(is_set)


RUNNERS = (
    Runner(
        name="maven",
        starts=r"mvn[wd]?(?= |$)",
        read=_read_maven,
        fails_fast=_maven_fails_fast,
        only=_only_maven,
    ),
    Runner(
        name="gradle",
        starts=r"gradlew?(?= |$)",
        read=_read_gradle,
        fails_fast=_gradle_fails_fast,
        only=_only_gradle,
    ),
)
