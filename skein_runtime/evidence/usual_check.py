"""The command by which a project's files say that it is tested.

A direct call of the runner is preferred, since only then does a red run show every failure.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from skein_core import events as e
from skein_core.evidence import calls, makefiles
from skein_core.evidence.commands import Step, steps
from skein_core.evidence.runners import RUNNERS
from skein_runtime.evidence.project_files import CI_FILES, ProjectFiles

_PYTEST = "{python} -m pytest"
# The first row with a file that holds the pattern wins.
_SIGNS = (
    (("Cargo.toml",), "", "cargo test --no-fail-fast"),
    (("go.mod",), "", "go test ./..."),
    (("pom.xml",), "", "mvn test"),
    (("gradlew",), "", "./gradlew test --continue"),
    ((".rspec",), "", "bundle exec rspec"),
    (("pytest.ini", "conftest.py", "test*/conftest.py"), "", _PYTEST),
    (
        ("pyproject.toml", "tox.ini", "setup.cfg", "setup.py", "*requirements*.txt"),
        "pytest",
        _PYTEST,
    ),
)
# A step of CI that tests, and takes no variable from the CI service.
_CI_STEP = re.compile(
    r"(?m)^[ \t-]*(?:(?:run|script|command): +)?"
    r"(?:(?:(?:uv run )?(?:python3? -m )?(?P<module>pytest|unittest))"
    r"|(?P<command>(?:make|just) (?:check|tests?)|(?:npm|pnpm|yarn) run test[\w:-]*))"
    r"(?P<arguments>(?: +[\w./=:-]+)*) *$"
)
_RUNS_SCRIPTS = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: run| run-script| -s| --silent)* (?P<one>[\w:.-]+)(?: -s| --silent)?"
    r"|(?:run-s|run-p|npm-run-all) (?P<several>[\w:.* -]+)"
)
# A package script's name tells its job, whichever tool it uses.
_LINT_SCRIPT = re.compile(r"(test:)?(lint|format|fmt|type-?check|types|flow)([:-].*)?")
_BUILD_SCRIPT = re.compile(r"(test:)?(build|compile|clean)([:-].*)?")
_BUILD_STEP = re.compile(r"(tsc|tsup|tsdown|unbuild|rollup|vite build)( .*)?")
_COMPILING_RUNNERS = ("vitest", "jest")  # they load sources, which others leave to a build
_BUILT_FOLDER = re.compile(r"(?i)\b(dist|build|lib|out)\b")


def usual_check(folder: Path) -> str | None:
    files = ProjectFiles(folder)
    if makefile := files.first_with(r"^test *:(?!=)", *makefiles.NAMES):
        command = "make test"
        # Such a Makefile counts on an environment that the developer has activated.
        if files.venv and "venv" not in files.text(makefile).lower():
            command = f'PATH="$PWD/{files.venv}/bin:$PATH" {command}'
        return _without_make(command, files) or command
    if script := package_runner(files) or _package_test(files):
        return script
    for globs, pattern, command in _SIGNS:
        if files.first_with(pattern, *globs):
            return command.format(python=files.python)
    for name in files.names(*CI_FILES):
        if step := _CI_STEP.search(files.text(name)):
            return (step["command"] or f"{files.python} -m {step['module']}") + step["arguments"]
    return None


def package_runner(files: ProjectFiles) -> str | None:
    """The runner alone, where the rest of the `test` script only lints and builds."""
    scripts = files.scripts()
    parts = list(_script_steps("test", scripts, set()))
    testing = [(name, step) for name, step in parts if not _BUILD_SCRIPT.fullmatch(name)]
    found = [(name, step, call) for name, step in testing if (call := _call_in(step.text, files))]
    if len(found) != 1 or len(parts) == 1 or any(s.then not in ("&&", ";") for _, s in parts):
        return None
    script, runner_step, call = found[0]
    if not calls.only_lints(runner_step.text, call.runner, files.read):
        return None
    needs_build = call.runner not in _COMPILING_RUNNERS or _BUILT_FOLDER.search(runner_step.text)
    for name, step in parts:
        if _BUILD_SCRIPT.fullmatch(name) or _BUILD_STEP.fullmatch(step.text):
            can_go = not needs_build
        else:
            can_go = bool(_LINT_SCRIPT.fullmatch(name))
        if not (can_go or calls.only_lints(step.text, call.runner, files.read)):
            return None
    if len(list(_script_steps(script, scripts, set()))) == 1:
        return f"{files.node_manager} run {script}"
    command = _outside_script(runner_step, files)
    return command if _call_in(command, files) and "$npm_" not in command else None


def _script_steps(name: str, scripts: dict[str, str], seen: set[str]) -> Iterator[tuple[str, Step]]:
    """The commands that a package script leads to, each with the script that holds it."""
    seen.add(name)
    for part in (f"pre{name}", name, f"post{name}"):
        for step in steps(scripts.get(part, "")):
            match = _RUNS_SCRIPTS.fullmatch(" ".join(step.words))
            patterns = (match["one"] or match["several"]).split() if match else []
            called = [n for glob in patterns for n in scripts if fnmatchcase(n, glob)]
            if not called or seen.intersection(called) or step.then not in ("&&", ";"):
                yield part, step
            else:
                for inner in called:
                    yield from _script_steps(inner, scripts, seen)


def _outside_script(step: Step, files: ProjectFiles) -> str:
    """A script's command, with the way to its program. Never by npx, which may download one."""
    words = [word for word in step.typed if word not in ("npx", "cross-env")]
    variables = list(takewhile(re.compile(r"\w+=").match, words))
    program, *arguments = words[len(variables) :]
    if program in ("node", "npm", "pnpm", "yarn") or "/" in program:
        start = program
    elif files.node_manager == "pnpm":
        start = f"pnpm exec {program}"
    else:
        start = files.node_tool(program).command
        if program in ("c8", "nyc") and "/" in start:  # they look for the runner on the PATH
            start = f'PATH="$PWD/{posixpath.dirname(start)}:$PATH" {program}'
    return " ".join([*variables, start, *arguments])


def _without_make(command: str, files: ProjectFiles) -> str | None:
    call = _call_in(command, files)
    if not call or not calls.only_lints(command, call.runner, files.read):
        return None
    if re.search(r"[*?\[{~]", "".join(call.arguments)):  # quoted, a pattern would not be expanded
        return None
    return f"{call.start} {shlex.join(call.arguments)}".rstrip()


def _call_in(command: str, files: ProjectFiles) -> e.RunnerCall | None:
    return next(filter(None, (calls.find(command, name, files.read) for name in RUNNERS)), None)


def _package_test(files: ProjectFiles) -> str | None:
    scripts, manager = files.scripts(), files.node_manager
    test = scripts.get("test", "").strip()
    if not test or re.fullmatch(r"echo [^&;]*(&& *exit \d)?", test):  # as `npm init` leaves it
        return None
    # An audit asks the registry about dependencies, so it fails whatever the code does.
    if manager == "npm" and re.search(r"\baud(it)?\b", scripts.get("posttest", "")):
        return "npm run pretest && " * ("pretest" in scripts) + "npm test --ignore-scripts"
    return "bun run test" if manager == "bun" else f"{manager} test"
