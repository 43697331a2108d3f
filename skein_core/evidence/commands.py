"""What a check's command line tells: the scripts and recipes that it runs, and the tests it picks.

This reads shell only roughly. For `Reach`, a miss makes a script count as code.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile, pairwise
from pathlib import PurePosixPath
from typing import Literal

from attrs import frozen

from skein_core.evidence import makefiles
from skein_core.evidence.makefiles import UNKNOWN

MAX_DEPTH = 6  # of scripts that run scripts

_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+"""
_TOKEN = re.compile(
    rf"#[^\n]*|(?P<redirection>[\d&]?[<>]+[&|]? *(?:{_WORD})?)|(?P<word>{_WORD})"
    r"""|(?P<operator>(?:&&|\|\|?)\s*|[;&()\n]|['"].*)""",  # or a quote that never closes
    re.DOTALL,
)
_FOLDER_OPTIONS = ("--prefix", "-C", "--cwd", "--dir")  # of package managers
_PLAIN_OPTIONS = (*_FOLDER_OPTIONS, "-s", "--silent", "--ignore-scripts")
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


@frozen
class Step:
    """One simple command."""

    typed: list[str]  # its words with their quotes, without redirections
    redirections: list[str]
    then: str  # the operator after it

    @property
    def words(self) -> list[str]:
        return ["".join(shlex.split(word)) for word in self.typed]

    @property
    def text(self) -> str:
        return " ".join(self.typed + self.redirections)


@frozen
class Scripts:
    """The shell text that a command runs."""

    kind: Literal["inline", "file", "package", "make"]
    parts: list[tuple[str, str]]  # make's target or "", and text that has a shell of its own
    folder: str = "."  # counted from the command's
    setup: tuple[str, ...] = ()  # shell text that sets the variables which the parts are given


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
        return _text(self._read_raw, path)

    def _follow(self, line: str, folder: str, depth: int, last_decides: bool = True) -> None:
        if depth > MAX_DEPTH or (line, folder) in self._seen:
            return
        self._seen.add((line, folder))
        self.doctests |= "doctest" in line
        commands = _simple_commands(line)
        deciding = [words for words in commands if words[0] not in _JUDGES_NOTHING][-1:]
        for words in commands:
            program, arguments = posixpath.basename(words[0]), words[1:]
            self.mentioned.update(path_in(folder, word.partition(":")[0]) for word in arguments)
            scripts = scripts_behind(words, folder, self._read)
            if program == "cd" and arguments:
                folder = path_in(folder, arguments[0])
            elif program in ("make", "gmake"):
                self._make(arguments, path_in(folder, "/".join(_values(arguments, "-C"))))
            elif program in _RECIPE_FILES:
                self.needed.update(path_in(folder, name) for name in _RECIPE_FILES[program])
            elif program in _COMPARES and len(commands) > 1:  # alone, it compares the work itself
                self.needed.update(path_in(folder, name) for name in arguments if name[:1] != "-")
            elif not scripts or scripts.kind == "file":
                self._program(words, folder, last_decides and words in deciding)
            if scripts:
                place, texts = path_in(folder, scripts.folder), [text for _, text in scripts.parts]
                if scripts.kind == "package":
                    for text in texts:
                        self._follow(text, place, depth + 1)
                elif scripts.kind != "file":
                    decides = last_decides or scripts.kind == "make"
                    self._follow("\n".join(texts), place, depth + 1, decides)
                elif path_in(folder, _files_run(words)[0]) in self.needed:
                    self._follow(texts[0], place, depth + 1, last_decides=False)

    def _make(self, arguments: list[str], folder: str) -> None:
        paths = [path_in(folder, name) for name in _values(arguments, "-f") or makefiles.NAMES]
        text = _makefile(arguments, folder, self._read)
        included = [path_in(folder, name) for name in makefiles.included(text)]
        # A file that is named like a goal can tell make that there is nothing to do.
        goals = [path_in(folder, goal) for goal in makefiles.goals(text, arguments)]
        self.needed.update([path for path in paths if self._read(path)][-1:])
        self.optional.update(paths, included, filter(_TESTING_NAME.search, goals))

    def _program(self, words: list[str], folder: str, decides: bool) -> None:
        program = posixpath.basename(words[0])
        if program in ("node", "mocha", "ruby", "rspec", "tsx"):
            self.needed.update(path_in(folder, name) for name in _values(words, *_PRELOADS))
        if "pytest" in (program, *_values(words, "-m")):
            self._pytest(words, folder)
        for name in _files_run(words):
            path = path_in(folder, name)
            if re.split("[./]", name)[0] in _RUNNERS:  # it would take the runner's place
                self.optional.add(path)
            elif decides or _TESTING_NAME.search(name):
                self.needed.add(path)

    def _pytest(self, words: list[str], folder: str) -> None:
        """Its settings, and the plugins that they load."""
        given = [path_in(folder, name) for name in _values(words, "-c", "--config-file")]
        usual = (*_PYTEST_SETTINGS, "conftest.py", "tests/conftest.py")
        paths = [*given, *(path_in(folder, name) for name in usual)]
        text = "\n".join([" ".join(words), *map(self._read, paths)])
        self.doctests |= "--doctest" in text
        lists = re.findall(r"""[\s"']-p[\s"',]*([\w.]+)|pytest_plugins *= *([^\])=]*)""", text)
        for plugin in re.findall(r"[\w.]+", " ".join(map("".join, lists))):
            name = plugin.replace(".", "/") + ".py"
            self.optional.update(path_in(folder, place + name) for place in ("", "src/"))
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


def steps(text: str) -> list[Step]:
    """A step with no words stands for a bracket, or for a quote that never closes."""
    found: list[Step] = []
    typed: list[str] = []
    redirections: list[str] = []
    for token in _TOKEN.finditer(text.replace("\\\n", " ") + "\n"):
        if token["word"]:
            typed.append(token[0])
        elif token["redirection"]:
            redirections.append(token[0])
        elif token["operator"] and (typed or redirections or token[0] != "\n"):
            found.append(Step(typed, redirections, then=token[0].strip() or ";"))
            typed, redirections = [], []
    return found


def scripts_behind(words: list[str], folder: str, read: Callable[[str], str]) -> Scripts | None:
    """Of `bash -c`, a package manager, make or a shell script. `words` start with the program."""
    program, arguments = posixpath.basename(words[0]), words[1:]
    if _SHELL.fullmatch(program) and re.match(r"-\w*c", "".join(arguments[:1])):
        return Scripts("inline", [("", text) for text in arguments[1:2]])
    if program in ("npm", "yarn", "pnpm", "bun"):
        return _package_scripts(program, arguments, folder, read)
    if program in ("make", "gmake"):
        place = "/".join(_values(arguments, "-C")) or "."
        text = _makefile(arguments, path_in(folder, place), read)
        named = [word for word in arguments if word not in _values(arguments, "-C", "-f", "-j")]
        recipes, exports = makefiles.recipes(text, named), makefiles.exports(text, named)
        return Scripts("make", recipes, place, exports)
    name = "".join(_files_run(words)[:1])
    text = _text(read, path_in(folder, name)) if name in words else ""
    if not text or not (name.endswith("sh") or re.match(r"#!.*sh\b", text)):
        return None
    given, home = shlex.join(words[words.index(name) + 1 :]), posixpath.dirname(name) or "."
    text = re.sub(r'\$\(dirname "?\$\{?(0|BASH_SOURCE\S*?)\}?"?\)', lambda _: home, text)
    return Scripts("file", [("", re.sub(r'"?\$(@|\{@\})"?', lambda _: given, text))])


def _simple_commands(text: str) -> list[list[str]]:
    """Each from its program on, without redirections."""
    known = steps(text.replace(UNKNOWN, "").replace("\r\n", "\n"))
    return [words for step in known if (words := list(dropwhile(_WRAPPER.fullmatch, step.words)))]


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


def _package_scripts(
    manager: str, arguments: list[str], folder: str, read: Callable[[str], str]
) -> Scripts | None:
    places = _values(arguments, *_FOLDER_OPTIONS)[:1]
    place, words = "".join(places) or ".", [word for word in arguments if word not in places]
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        known = json.loads(_text(read, path_in(folder, f"{place}/package.json")))["scripts"]
        name, *given = dropwhile(re.compile(r"-.*|run|run-script").fullmatch, words)
        options = words[: words.index(name)]
        if manager == "npm":  # it takes the options before `--` for itself
            own = given[: given.index("--")] if "--" in given else given
            options += own
            given = [word for word in own if word[:1] != "-"] + given[len(own) :]
        elif manager == "bun" and words[0] == "test":  # bun's own runner
            return None
        name = "test" if name == "t" else name
        texts = [" ".join([known[name], *(shlex.quote(word) for word in given if word != "--")])]
        if "--ignore-scripts" not in options:
            texts = [known.get(f"pre{name}"), *texts, known.get(f"post{name}")]
        depth = len(PurePosixPath(path_in(folder, place)).parts)
        programs = "".join(f"$PWD/{'../' * up}node_modules/.bin:" for up in range(depth + 1))
        flags = (word.partition("=")[0] for word in options if word[:1] == "-")
        is_plain = all(flag in _PLAIN_OPTIONS for flag in flags) and not read(".pnp.cjs")
        setup = f'export PATH="{programs}$PATH"' if is_plain else UNKNOWN
        return Scripts("package", [("", str(text)) for text in texts if text], place, (setup,))
    return None


def _makefile(arguments: list[str], folder: str, read: Callable[[str], str]) -> str:
    """Its text, with that of the files which it includes."""
    names = _values(arguments, "-f") or makefiles.NAMES
    text = next(filter(None, (_text(read, path_in(folder, name)) for name in names)), "")
    included = (_text(read, path_in(folder, name)) for name in makefiles.included(text))
    return "\n".join([text, *included])


def _text(read: Callable[[str], str], path: str) -> str:
    return read(path).removeprefix("\ufeff").replace("\r\n", "\n")


def _values(words: list[str], *options: str) -> list[str]:
    """Of `-o value` and `--option=value`."""
    parts = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return [value for option, value in pairwise(parts) if option in options]


def path_in(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
