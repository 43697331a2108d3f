"""The test runners of Java: Maven's Surefire and Failsafe, and Gradle."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from skein_core import events as e
from skein_core.evidence.runners.output import message, require, sections, tally
from skein_core.evidence.runners.row import Runner, Target, matches, stops_with

_COMPILE_ERROR = (
    r"(?m)^(?:\[ERROR\] |e: )?(?:file://)?(/.+?\.(?:java|kt))"
    r"(?::\[\d+,\d+\]|:\d+: error:|:\d+:\d+|: \(\d+, \d+\):?) (.*)"
)
_TEST_CLASSES = ("Test*", "*Test", "*Tests", "*TestCase")


def _uncompiled(text: str) -> list[e.FailedTest]:
    """Each file that does not compile, with its first error."""
    failed: dict[str, e.FailedTest] = {}
    for file, error in re.findall(_COMPILE_ERROR, text) if "Compilation " in text else []:
        failed.setdefault(file, e.FailedTest(file.rpartition("/src/")[2], error, file))
    return list(failed.values())


def _classes(targets: Sequence[Target], names: Sequence[str]) -> list[tuple[str, str]]:
    """The module's folder and the full name of each targeted class that has one of the names."""
    source = r"(?:(.*)/)?src/test/\w+/((?:\w+/)*(\w+))\.(?:java|kt|groovy|scala)"
    found = filter(None, (re.fullmatch(source, target.file) for target in targets))
    return sorted({(f[1] or "", f[2].replace("/", ".")) for f in found if matches(f[3], names)})


# Maven

_MAVEN_SUMMARY = (
    r"(?m)^(?:\[[A-Z]+\] )?Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9}), "
    r"Skipped: (\d{1,9})(?:, Flakes: \d+)?$"
)
_LATE_PHASES = {"integration-test", "verify", "install", "deploy"}


def _read_maven(text: str) -> Iterator[e.TestRun]:
    totals = re.findall(_MAVEN_SUMMARY, text)
    ran, failures, errors, skipped = (sum(int(row[at]) for row in totals) for at in range(4))
    failed, uncompiled = list(_maven_failures(text)), _uncompiled(text)
    require(len(failed) == failures + errors and "The forked VM terminated" not in text)
    has_surefire = re.search(r"(?m)^\[INFO\] --- (?:maven-)?surefire", text)
    if totals or uncompiled or (has_surefire and " T E S T S" not in text):
        # With `-q`, the modules that pass print nothing.
        hides_modules = totals and "<args> -r" in text and "[INFO] " not in text
        passed = None if hides_modules else ran - len(failed) - skipped
        stopped = bool(uncompiled or re.search(r"(?m)^\[INFO\] .* SKIPPED$", text))
        yield e.TestRun("maven", passed, skipped, (*failed, *uncompiled), stopped)


def _maven_failures(text: str) -> Iterator[e.FailedTest]:
    """Each follows its class's line, as `method(class)`, `method` or `class.method`."""
    owner = ""
    for line, trace in sections(r"^(?:\[ERROR\] )?(.* <<< (?:FAILURE|ERROR)!.*)", text):
        if line[1].startswith("Tests run: "):
            owner = line[1].partition("- in ")[2]
            continue
        label = line[1].partition(" Time elapsed: ")[0].removesuffix(" --").strip()
        label = label.removesuffix(f"({owner})")
        outer = owner.partition("$")[0]  # a wide run lists a nested class's tests under this one
        name = label if label.startswith(outer) else f"{outer}.{label}"
        method = re.split(r"[(\[{]", name, maxsplit=1)[0].rpartition(".")[2]
        yield e.FailedTest(name, message(trace), title=method)


def _maven_fails_fast(arguments: Sequence[str], text_of: Callable[[str], str]) -> bool:
    """A failure keeps the later modules from being tested, and Failsafe's tests from running."""
    words, pom = {*arguments, *text_of(".mvn/maven.config").split()}, text_of("pom.xml")
    if any("skipAfterFailureCount" in text for text in (pom, *words)):
        return True
    if "failsafe" in pom and words & _LATE_PHASES:
        return True
    return "<module>" in pom and not words & {"-fae", "--fail-at-end", "-fn", "--fail-never"}


def _narrow_maven(
    places: list[str], options: list[str], targets: Sequence[Target]
) -> list[str] | None:
    chooses_tests = any(re.match(r"(?:-D)?test=|.*skipAfterFailure", word) for word in options)
    if chooses_tests or {"test", "package", *_LATE_PHASES}.isdisjoint(places):
        return None
    tests = [name for _, name in _classes(targets, _TEST_CLASSES)]
    tests += [f"{name}$*" for name in tests]  # their nested classes
    titles = sorted({target.title for target in targets if not target.file})
    if not all(re.fullmatch(r"[a-z]\w*", title) for title in titles):  # not that of a method
        return None
    if methods := "+".join(f"{title}+{title}[*]" for title in titles):  # with JUnit 4's parameters
        tests += [f"{name}{nested}#{methods}" for name in _TEST_CLASSES for nested in ("", "$*")]
    lenient = ["--fail-at-end", "-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"]
    return [*options, *lenient, "test", f"-Dtest={','.join(tests)}"] if tests else None


# Gradle

_TEST_TASK = r".*:(?:test|(?!compile|clean|process|generate|assemble|\w+For[A-Z])\w+Test)"


def _read_gradle(text: str) -> Iterator[e.TestRun]:
    """Gradle counts the tests of a task only where one of them fails."""
    outcomes: dict[str, str | None] = {}
    failed: list[e.FailedTest] = []
    for task, output in sections(r"^(?:> Task )?(:[\w:.-]+)(?: ([A-Z-]+))?$", text):
        failed += _gradle_failures(task[1], output)
        if re.fullmatch(_TEST_TASK, task[1]):
            outcomes[task[1]] = task[2]
    totals = re.findall(r"(?m)^\d+ tests? completed, \d+ failed(?:, \d+ skipped)?$", text)
    counts, tasks = tally(" ".join(totals)), Counter(outcomes.values())
    empty = text.count("\n> No tests found for given includes")
    require(len(failed) == counts["failed"] and tasks["FAILED"] <= len(totals) + empty)
    uncounted = tasks[None] + tasks["FAILED"] - len(totals)
    reused, uncompiled = tasks["UP-TO-DATE"] + tasks["FROM-CACHE"], _uncompiled(text)
    if totals or uncompiled or uncounted or (outcomes and not reused):
        skipped = counts["skipped"]
        passed = None if uncounted > empty or reused else counts["test"] - len(failed) - skipped
        yield e.TestRun("gradle", passed, skipped, (*failed, *uncompiled), bool(uncompiled))


def _gradle_failures(task: str, output: str) -> Iterator[e.FailedTest]:
    for line, trace in re.findall(r"(?m)^(\S.*) FAILED$((?>(?:\n(?:    .*)?$)*))", output):
        if " > " in line:
            # The parameters of one case are in brackets, after its method or below it.
            method = next((one for one in line.split(" > ")[::-1] if one[:1] != "["), line)
            call = re.match(r"(\w+)[(\[]", method)
            yield e.FailedTest(f"{task} {line}", message(trace), title=call[1] if call else method)


def _narrow_gradle(
    places: list[str], options: list[str], targets: Sequence[Target]
) -> list[str] | None:
    """A task fails if its filter finds no test, so each gets its own classes and no titles."""
    if not all(target.file for target in targets):
        return None
    words: list[str] = []
    for folder, name in _classes(targets, (*_TEST_CLASSES, "*Spec", "*IT")):
        project = f"{folder.replace('/', ':')}:" if folder else ""
        reaching = rf"(?::?{re.escape(project)})?(?:test|check|build)"
        if any(re.fullmatch(reaching, task) for task in places):
            if f":{project}test" not in words:
                words += [f":{project}cleanTest", f":{project}test"]
            words.append(f"--tests={name}")
    return [*words, *options, "--continue", "--no-build-cache"] if words else None


MAVEN = Runner(
    name="maven",
    starts=r"mvn[wd]?(?= |$)",
    sign=r"Tests run: |\] BUILD |COMPILATION ERROR",
    read=_read_maven,
    fails_fast=_maven_fails_fast,
    keeps="-D= -P= -f= -s= --settings= -pl= --projects= -am --also-make -T= -B --batch-mode -o "
    "--offline -ntp --no-transfer-progress -e -U -V",
    drops="-q --quiet -ff --fail-fast -fae --fail-at-end -fn --fail-never",
    narrow=_narrow_maven,
)
GRADLE = Runner(
    name="gradle",
    starts=r"gradlew?(?= |$)",
    sign=r"^BUILD (?:SUCCESSFUL|FAILED) in ",
    read=_read_gradle,
    fails_fast=stops_with(
        r"^(?!.*--continue).*|--fail-fast",  # it stops unless told
        r"\bfailFast\b(?![ =(]*false)",
        ("build.gradle", "build.gradle.kts"),
    ),
    keeps="-P= -D= --console= --warning-mode= --max-workers= --parallel --offline --daemon "
    "--no-daemon -i --info -s --stacktrace",
    drops="-q --quiet --fail-fast --continue --build-cache --no-build-cache",
    narrow=_narrow_gradle,
)
