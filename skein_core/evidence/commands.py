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

MAX_DEPTH = 6  # of scripts that run scripts

_WRAPPER = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|env|time|timeout|nice|exec|command|xvfb-run"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|npx|coverage|run"
)
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|deno|tsx|ts-node|ruby|perl|php|source|\.")
_SHELL = re.compile(r"(ba|z|da)?sh")
_JUDGES_NOTHING = ("echo", "printf", "true", "sleep", "exit", "tail", "head", "tee", "cat", "rm")
_TESTING_NAME = re.compile(r"(?i)test|spec|check|verif|validat|grade|smoke|suite|(^|[\W_])ci[\W_]")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RECIPE_FILES = {"just": ("justfile", "Justfile"), "task": ("Taskfile.yml", "Taskfile.yaml")}
_PICKS = ("-k", "-t", "-g", "-e", "-n", "-R", "-run", "--grep", "--filter", "--test-name-pattern")


def scripts(command: str, read: Callable[[str], str]) -> set[str]:
    """The files that decide the check's exit code by being run. `read` gives "" for no file.

    A program whose output goes to another, as in `./report.sh | diff - expected`, is under test.
    """
    found: set[str] = set()
    seen: set[tuple[str, str]] = set()

    def follow(line: str, folder: str, depth: int, last_decides: bool = True) -> None:
        if depth > MAX_DEPTH or (line, folder) in seen:
            return
        seen.add((line, folder))
        commands = _simple_commands(line)
        deciding = [words for words in commands if words[0] not in _JUDGES_NOTHING][-1:]
        for words in commands:
            program, arguments = posixpath.basename(words[0]), words[1:]
            if program == "cd" and arguments:
                folder = _path(folder, arguments[0])
            elif _SHELL.fullmatch(program) and re.match(r"-\w*c", "".join(arguments[:1])):
                follow(" ".join(arguments[1:2]), folder, depth + 1, last_decides)
            elif program in ("npm", "yarn", "pnpm", "bun"):
                for script in _package_scripts(arguments, read(_path(folder, "package.json"))):
                    follow(script, folder, depth + 1)
            elif program in ("make", "gmake"):
                place = _path(folder, _option(arguments, "-C") or ".")
                named = _option(arguments, "-f")
                for path in [_path(place, name) for name in ([named] if named else _MAKEFILES)]:
                    included = re.findall(r"(?m)^-?include +(.*)", text := read(path))
                    found.update([path], (_path(place, n) for n in " ".join(included).split()))
                    follow(_recipes(text, arguments), place, depth + 1)
            elif program in _RECIPE_FILES:
                found.update(_path(folder, name) for name in _RECIPE_FILES[program])
            else:
                decides = last_decides and words in deciding
                for name in _files_run(words):
                    if decides or _TESTING_NAME.search(name):
                        found.add(path := _path(folder, name))
                        if name.endswith("sh") or re.match(r"#!.*sh\b", read(path)):
                            follow(read(path), folder, depth + 1, last_decides=False)

    follow(command, ".", 0)
    return found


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
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    with suppress(ValueError):  # a quote that never closes, such as in a comment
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
    if module := _option(words, "-m"):  # a file in the workspace would take a runner's place
        module = module.replace(".", "/")
        return [f"{module}.py", f"{module}/__main__.py"]
    return [word for word in words[1:] if not word.startswith("-")][:1]


def _package_scripts(arguments: list[str], package: str) -> Iterator[str]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        known = json.loads(package)["scripts"]
        for name in ("test" if name == "t" else name for name in arguments):
            yield from (str(known.get(f"{when}{name}", "")) for when in ("pre", "", "post"))


def _recipes(makefile: str, arguments: list[str]) -> str:
    """The commands of the targets that are named, or else of the first, and of what they need."""
    rules = re.findall(r"(?m)^([\w./-]+) *:(?!=)(.*)((?:\n\t.*)*)", makefile)
    known = {name: (needs.split(), recipe) for name, needs, recipe in rules if name[0] != "."}
    targets = [name for name in arguments if name in known] or list(known)[:1]
    for name in targets:
        targets += [need for need in known[name][0] if need in known and need not in targets]
    text = "".join(known[name][1] for name in reversed(targets))
    return re.sub(r"\$[({]PYTHON\w*[)}]", "python", re.sub(r"\n\t[-@+]*", "\n", text))


def _option(words: list[str], name: str) -> str:
    return "".join(words[words.index(name) + 1 :][:1]) if name in words else ""


def _path(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
