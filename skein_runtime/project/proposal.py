"""The config.toml that `skein init` proposes: the usual check, and the tools that are in use."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from attrs import frozen

from skein_core.evidence import makefiles
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.project_files import CI_FILES, Program, ProjectFiles
from skein_runtime.evidence.usual_check import package_runner, usual_check
from skein_runtime.project.setup import CONFIG

_RECIPES = (*makefiles.NAMES, "[jJ]ustfile", ".pre-commit-config.yaml", *CI_FILES)
_NO_CHECK = "No check was found. Set `check` to the command that tests this project."
_RUNNER_ALONE = (
    "The check is the test runner alone, without the other steps of the `test` script. "
    "If the tests load built files, put the build before it."
)
_WITHOUT_A_TOOL = "Install it, or delete its [[after_edit]] lines."
_HEADER = "# Skein's set-up for this project. After a change, run `skein trust` again."


@frozen
class _Language:
    files: tuple[str, ...]
    manifests: tuple[str, ...]
    locate: Callable[[ProjectFiles, str], Program]


@frozen
class _Tool:
    language: _Language
    job: str  # of a language's tools for one job, the first that is in use is taken
    program: str
    arguments: str
    sign: str  # a pattern in a manifest or recipe that shows it to be in use
    settings: tuple[str, ...] = ()  # files that show it by being there


def _named(tool: str) -> str:
    """As a table, hook, dependency or command. Not as in `profile = "black"` or a plugin's name."""
    return (
        rf"^\[(tool[.:])?{tool}[].]|\bid: *{tool} *$|/{tool}(-action)?@"
        rf"""|(^\s*|^(?!keywords).*[\[,] *)["']{tool} *[<>=~\["']"""
        rf"|(^[\s@-]*|\brun:? +|-m +|bin/|&& *|= +){tool}($|[<>=~\[]| +(?!= *\{{))"
    )


def _in_package(tool: str) -> str:
    return rf'"{tool}" *:'


_PYTHON = _Language(
    ("*.py",),
    (
        *("pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py", "ruff.toml", ".ruff.toml"),
        *("*requirements*.txt", "requirements/*.in"),
    ),
    ProjectFiles.python_tool,
)
_SCRIPT = _Language(("*.js", "*.jsx", "*.mjs", "*.cjs"), ("package.json",), ProjectFiles.node_tool)
_TYPESCRIPT_FILES = ("*.ts", "*.tsx", "*.mts", "*.cts")
_GO = _Language(("*.go",), (), ProjectFiles.system_tool)
_RUST = _Language(("*.rs",), (), ProjectFiles.system_tool)
_SHELL = _Language(("*.sh",), (), ProjectFiles.system_tool)

# Formatters come first. No linter fixes: it would remove an import before the edit that uses it.
_TOOLS = (
    _Tool(_PYTHON, "sort", "isort", "-q --filter-files {file}", _named("isort"), (".isort.cfg",)),
    _Tool(
        _PYTHON,
        "format",
        "ruff",
        "format -q --no-cache --force-exclude {file}",
        r"""\bruff(["', ]+|-)format\b|^\[(tool\.ruff\.)?format\]""",
    ),
    _Tool(_PYTHON, "format", "black", "-q {file}", _named("black")),
    _Tool(
        _PYTHON,
        "lint",
        "ruff",
        "check -q --no-fix --no-cache --force-exclude --output-format concise {file}",
        _named("ruff") + r"|\bid: *ruff-check",
        ("ruff.toml", ".ruff.toml"),
    ),
    _Tool(_PYTHON, "lint", "flake8", "{file}", _named("flake8"), (".flake8",)),
    _Tool(
        _PYTHON, "lint", "pylint", "--score=n {file}", _named("pylint"), (".pylintrc", "pylintrc")
    ),
    _Tool(
        _SCRIPT,
        "format",
        "prettier",
        "--write {file}",
        _in_package("prettier"),
        (".prettierrc*", "prettier.config.*"),
    ),
    _Tool(
        _SCRIPT,
        "format",
        "biome",
        "format --write --no-errors-on-unmatched {file}",
        "",
        ("biome.json*",),
    ),
    _Tool(_SCRIPT, "lint", "standard", "{file}", _in_package("standard")),
    _Tool(
        _SCRIPT,
        "lint",
        "eslint",
        "{file}",
        _in_package("eslintConfig"),
        (".eslintrc*", "eslint.config.*"),
    ),
    _Tool(
        _SCRIPT,
        "lint",
        "biome",
        "lint --reporter=github --no-errors-on-unmatched {file}",
        "",
        ("biome.json*",),
    ),
    _Tool(_GO, "format", "gofmt", "-w {file}", r"\bgo ?fmt\b"),
    _Tool(_RUST, "format", "cargo", "fmt", r"\bcargo fmt\b", ("rustfmt.toml", ".rustfmt.toml")),
    _Tool(_SHELL, "lint", "shellcheck", "-f gcc {file}", _named("shellcheck"), (".shellcheckrc",)),
)


@frozen
class Proposal:
    text: str  # empty where nothing was found
    notes: tuple[str, ...]  # what is left for the user to do


def propose(folder: Path) -> Proposal:
    project = ProjectFiles(folder)
    check = usual_check(folder)
    blocks, notes = ([f"check = {json.dumps(check)}"], []) if check else ([], [_NO_CHECK])
    if check and check == package_runner(project):
        notes.append(_RUNNER_ALONE)
    for tool, source in _in_use(project):
        program, files = tool.language.locate(project, tool.program), tool.language.files
        if tool.language is _SCRIPT and project.names("tsconfig*.json"):
            files += _TYPESCRIPT_FILES * (tool.program != "standard")
        # Strings and lists of JSON are also those of TOML.
        blocks.append(
            f"[[after_edit]]  # found in {json.dumps(source)[1:-1]}\n"
            f"files = {json.dumps(files)}\n"
            f"run = {json.dumps(f'{program.command} {tool.arguments}')}"
        )
        if not program.is_installed:
            notes.append(f"{program.command} is not installed. {_WITHOUT_A_TOOL}")
    text = "\n\n".join([_HEADER, *blocks]) + "\n" if blocks else ""
    return Proposal(text, tuple(dict.fromkeys(notes)))


def write_proposal(root: Path) -> tuple[Proposal, str]:
    """Overwrites nothing. The text says what was done, and the caller ends it with how to trust."""
    path, proposal = root / CONFIG, propose(root)
    if not proposal.text:
        raise SkeinError(
            f"No check, formatter or linter was found in {root}. "
            f'You can put a line such as check = "make test" into {CONFIG}.'
        )
    if os.path.lexists(path):
        outcome = f"{CONFIG} exists, and stays as it is. Copy what you want from this proposal"
    else:
        if not real_path(path).is_relative_to(root):
            raise SkeinError(f"{path.parent} leads outside the workspace, so nothing was written.")
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(proposal.text)
        except OSError as error:
            cause = f"{path.parent} is no folder" if os.path.isfile(path.parent) else error.strerror
            raise SkeinError(f"Cannot write {path}: {cause}.") from None
        outcome = f"Wrote {CONFIG}. None of it runs yet. Look it over"
    return proposal, outcome


def _in_use(project: ProjectFiles) -> Iterator[tuple[_Tool, str]]:
    """Each with the file that shows it."""
    done = set()
    for tool in _TOOLS:
        if (tool.language, tool.job) in done:
            continue
        source = next(iter(project.names(*tool.settings)), None)
        if tool.sign and not source:
            source = project.first_with(tool.sign, *tool.language.manifests, *_RECIPES)
        if source:
            done.add((tool.language, tool.job))
            yield tool, source
