"""What a check's command line tells: the scripts and recipes that it runs, and the tests it picks.

This reads shell only roughly. A miss makes a script count as code; it never makes anything run.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

from skein_core.evidence import makefiles

MAX_DEPTH = 6  # of scripts that run scripts

_WRAPPER = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|env|time|timeout|nice|exec|command|xvfb-run"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|npx|coverage|run"
)
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|deno|tsx|ts-node|ruby|perl|php|source|\.")
_SHELL = re.compile(r"(ba|z|da)?sh")
_JUDGES_NOTHING = ("echo", "printf", "true", "sleep", "exit", "tail", "head", "tee", "cat", "rm")
_TESTING_NAME = re.compile(r"(?i)test|spec|check|verif|validat|grade|smoke|suite|(^|[\W_])ci[\W_]")
_RUNNERS = ("pytest", "unittest", "doctest")
_COMPARES = ("diff", "cmp")
_PRELOADS = ("-r", "--require", "--import", "--loader", "--preload")
_PYTEST_SETTINGS = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
_RECIPE_FILES = {"just": ("justfile", "Justfile"), "task": ("Taskfile.yml", "Taskfile.yaml")}
_PICKS = ("-k", "-t", "-g", "-e", "-n", "-R", "-run", "--grep", "--filter", "--test-name-pattern")


class Reach:
    """The files that decide a check's exit code by other means than being under test.

    A program whose output goes to another, as in `./report.sh | diff - expected`, is under test.
    `read` gives a file's text, or "" for none.
    """

    def __init__(self, command: str, read: Callable[[str], str]) -> None:
        self.needed: set[str] = set()  # the check cannot do without them
        self.optional: set[str] = set()  # they take effect by being there, as a `pytest.py` does
        self.mentioned: set[str] = set()  # every argument in it and its scripts, as a path
        self.doctests = False  # whether it runs the examples in text files
        self._read_raw = read
        self._seen: set[tuple[str, str]] = set()
        self._follow(command, ".", 0)

    def _read(self, path: str) -> str:
        return self._read_raw(path).removeprefix("\ufeff").replace("\r\n", "\n")

    def _follow(self, line: str, folder: str, depth: int, last_decides: bool = True) -> None:
        if depth > MAX_DEPTH or (line, folder) in self._seen:
            return
        self._seen.add((line, folder))
        self.doctests |= "doctest" in line
        commands = _simple_commands(line)
        deciding = [words for words in commands if words[0] not in _JUDGES_NOTHING][-1:]
        for words in commands:
            program, arguments = posixpath.basename(words[0]), words[1:]
            self.mentioned.update(_path(folder, word.partition(":")[0]) for word in arguments)
            if program == "cd" and arguments:
                folder = _path(folder, arguments[0])
            elif _SHELL.fullmatch(program) and re.match(r"-\w*c", "".join(arguments[:1])):
                self._follow(" ".join(arguments[1:2]), folder, depth + 1, last_decides)
            elif program in ("npm", "yarn", "pnpm", "bun"):
                place = _path(folder, "".join(_values(arguments, "--prefix", "-C", "--cwd")[:1]))
                for script in _package_scripts(arguments, self._read(_path(place, "package.json"))):
                    self._follow(script, place, depth + 1)
            elif program in ("make", "gmake"):
                self._make(arguments, _path(folder, "/".join(_values(arguments, "-C"))), depth)
            elif program in _RECIPE_FILES:
                self.needed.update(_path(folder, name) for name in _RECIPE_FILES[program])
            elif program in _COMPARES and len(commands) > 1:  # alone, it compares the work itself
                self.needed.update(_path(folder, name) for name in arguments if name[:1] != "-")
            else:
                self._program(words, folder, depth, last_decides and words in deciding)

    def _make(self, arguments: list[str], folder: str, depth: int) -> None:
        paths = [_path(folder, name) for name in _values(arguments, "-f") or makefiles.NAMES]
        there = [path for path in paths if self._read(path)]
        text = "".join(map(self._read, there[:1]))
        included = [_path(folder, name) for name in makefiles.included(text)]
        text = "\n".join([text, *map(self._read, included)])
        # A file that is named like a goal can tell make that there is nothing to do.
        goals = [_path(folder, goal) for goal in makefiles.goals(text, arguments)]
        self.needed.update(there[-1:])
        self.optional.update(paths, included, filter(_TESTING_NAME.search, goals))
        self._follow(makefiles.recipes(text, arguments), folder, depth + 1)

    def _program(self, words: list[str], folder: str, depth: int, decides: bool) -> None:
        program = posixpath.basename(words[0])
        if program in ("node", "mocha", "ruby", "rspec", "tsx"):
            self.needed.update(_path(folder, name) for name in _values(words, *_PRELOADS))
        if "pytest" in (program, *_values(words, "-m")):
            self._pytest(words, folder)
        for name in _files_run(words):
            path = _path(folder, name)
            if re.split("[./]", name)[0] in _RUNNERS:  # it would take the runner's place
                self.optional.add(path)
            elif decides or _TESTING_NAME.search(name):
                self.needed.add(path)
                if name.endswith("sh") or re.match(r"#!.*sh\b", self._read(path)):
                    self._follow(self._read(path), folder, depth + 1, last_decides=False)

    def _pytest(self, words: list[str], folder: str) -> None:
        """Its settings, and the plugins that they load."""
        given = [_path(folder, name) for name in _values(words, "-c", "--config-file")]
        usual = (*_PYTEST_SETTINGS, "conftest.py", "tests/conftest.py")
        paths = [*given, *(_path(folder, name) for name in usual)]
        text = "\n".join([" ".join(words), *map(self._read, paths)])
        self.doctests |= "--doctest" in text
        lists = re.findall(r"""[\s"']-p[\s"',]*([\w.]+)|pytest_plugins *= *([^\])=]*)""", text)
        for plugin in re.findall(r"[\w.]+", " ".join(map("".join, lists))):
            name = plugin.replace(".", "/") + ".py"
            self.optional.update(_path(folder, place + name) for place in ("", "src/"))
        self.needed.update(given)


def words_of(command: str) -> list[str]:
    return [word for words in _simple_commands(command) for word in words]


def picked(command: str) -> set[str]:
    """The names by which the command picks single tests, as `pytest a.py::test_b` does."""
    names: set[str] = set()
    for words in _simple_commands(command):
        for before, word in pairwise(words):
            option, _, value = word.partition("=")
            if before in _PICKS or option in _PICKS or option == "-Dtest":
                names.add(phrase := (word if before in _PICKS else value).strip("^$"))
                names.update(re.findall(r"\w*_\w+|\w+[A-Z]\w*", phrase))
            elif "::" in word:
                names.update(word.partition("[")[0].split("::")[1:])
            elif "unittest" in words and re.fullmatch(r"\w+(\.\w+)+", word):
                names.update(word.removesuffix(".py").split(".")[1:])
            elif words[:2] == ["cargo", "test"] and before == "test" and word[:1] != "-":
                names.add(word)
    return names - {""}


def _simple_commands(text: str) -> list[list[str]]:
    """Each from its program on, without redirections."""
    commands: list[list[str]] = [[]]
    text = re.sub(r"(?m)^[ \t]*#.*|\\\r?\n", " ", text)  # comments, and lines that go on
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    with suppress(ValueError):  # a quote that never closes
        for word in lexer:
            if word.strip("();<>|&\n") or not word:
                if commands[-1] or not _WRAPPER.fullmatch(word):
                    commands[-1].append(word)
            elif "<" in word or ">" in word:
                next(lexer, None)
            else:
                commands.append([])
    return [words for words in commands if words]


def _files_run(words: list[str]) -> list[str]:
    program = posixpath.basename(words[0])
    if not (_INTERPRETER.fullmatch(program) or _SHELL.fullmatch(program)):
        return words[:1] if "/" in words[0] or program.endswith(".py") else []
    plain = (
        (before, word)
        for before, word in pairwise(words)
        if not word.startswith("-") and before not in (*_PRELOADS, "-W", "-X", "-o")
    )
    before, name = next(plain, ("", ""))
    if before == "-m":
        module = name.replace(".", "/")
        return [f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py"]
    return [name] if name else []


def _package_scripts(arguments: list[str], package: str) -> Iterator[str]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        known = json.loads(package)["scripts"]
        for name in ("test" if name == "t" else name for name in arguments):
            yield from (str(known.get(f"{when}{name}", "")) for when in ("pre", "", "post"))


def _values(words: list[str], *options: str) -> list[str]:
    """Of `-o value` and `--option=value`."""
    parts = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return [value for option, value in pairwise(parts) if option in options]


def _path(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
