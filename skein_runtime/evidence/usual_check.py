"""The command by which a project's files say that it is tested."""

import re
from pathlib import Path

from skein_core.evidence import makefiles
from skein_runtime.evidence.project_files import CI_FILES, ProjectFiles

_PYTEST = "{python} -m pytest"
# The first row with a file that holds the pattern wins.
_SIGNS = (
    (("Cargo.toml",), "", "cargo test"),
    (("go.mod",), "", "go test ./..."),
    (("pom.xml",), "", "mvn test"),
    (("gradlew",), "", "./gradlew test"),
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


def usual_check(folder: Path) -> str | None:
    files = ProjectFiles(folder)
    if makefile := files.first_with(r"^test *:(?!=)", *makefiles.NAMES):
        # Such a Makefile counts on an environment that the developer has activated.
        if files.venv and "venv" not in files.text(makefile).lower():
            return f'PATH="$PWD/{files.venv}/bin:$PATH" make test'
        return "make test"
    if command := _package_test(files):
        return command
    for globs, pattern, command in _SIGNS:
        if files.first_with(pattern, *globs):
            return command.format(python=files.python)
    for name in files.names(*CI_FILES):
        if step := _CI_STEP.search(files.text(name)):
            return (step["command"] or f"{files.python} -m {step['module']}") + step["arguments"]
    return None


def _package_test(files: ProjectFiles) -> str | None:
    scripts, manager = files.scripts(), files.node_manager
    test = scripts.get("test", "").strip()
    if not test or re.fullmatch(r"echo [^&;]*(&& *exit \d)?", test):  # as `npm init` leaves it
        return None
    # An audit asks the registry about dependencies, so it fails whatever the code does.
    if manager == "npm" and re.search(r"\baud(it)?\b", scripts.get("posttest", "")):
        return "npm run pretest && " * ("pretest" in scripts) + "npm test --ignore-scripts"
    return "bun run test" if manager == "bun" else f"{manager} test"
