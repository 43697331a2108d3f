"""Decide whether a shell command needs approval: it does if any of its steps has an objection."""

import glob
import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import Factory, evolve, frozen

from skein_core.clips import one_line
from skein_core.events import ApprovalAsked
from skein_runtime.config.folders import private_dirs
from skein_runtime.disk import real_path
from skein_runtime.permissions import bash_syntax, read_only
from skein_runtime.permissions.bash_syntax import Redirect, SimpleCommand, Step, Unclear, Word
from skein_runtime.permissions.paths import OUTSIDE, SECRET, in_git_folder
from skein_runtime.permissions.read_only import READERS, Reader
from skein_runtime.shell import environment
from skein_runtime.shell.processes import capture
from skein_runtime.store.secret_files import is_secret_file

LOOK_SECONDS = 3  # for finding out which files a whole line would read
MAX_FOLDERS = 32  # that the `cd`s of one line may lead to
REASON_LENGTH = 80  # characters of each part of the reason for a question

# The starts of commands for which "always" covers any arguments. Others are stored as they are,
# also those of make, mvn and the like, where a further argument is a further target.
_ROUTINE_COMMAND = re.compile(
    r"""(\w+=[\w./:,-]*\ )*
    ((uv|poetry|pdm|pipenv|hatch)\ run\ | (bundle|pnpm|npm)\ exec\ | (npx|bunx|yarn|pnpm)\ )?
    ([\w./-]*/)?
    ( (python[\d.]*\ -m\ )?
      ( pytest|unittest|doctest|tox|nox|mypy|pyright|ruff|black|flake8|pylint|py_compile|compileall
      | jest|vitest|mocha|ava|tsc|eslint|prettier|rspec|rubocop|phpunit|ctest|bats|prove|shellcheck
      | coverage\ run\ -m\ (pytest|unittest) | playwright\ test | node\ --test )
    | (npm|pnpm|yarn|bun)\ run\ (test|build|check|lint|typecheck)[\w:.-]*
    | (npm|pnpm|yarn|bun|deno|cargo|go|dotnet|mix|swift|zig|rails|bazel|dart|flutter|cabal|stack|
       composer)(\ (-[qsB]|--quiet|--silent))*
      \ (tests?|nextest|build|check|lint|vet|clippy|fmt|verify)
    | git\ (add|commit|mv|switch)
    | (python[\d.]*|node|ruby|perl|php)\ [\w.][\w./-]*\.\w+
    | (?<=/)[\w-]*(test|check)[\w.-]*
    )(?=\ |$)""",
    re.VERBOSE,
)

Guard = Callable[[Path, bool], str | None]  # why a file may not be opened (True) or listed


class FilesUnknown(Unclear):
    """The line is understood, but the files that it would read could not be listed."""


@frozen
class Objection:
    """A reason to ask the user about one step."""

    why: str
    # A rule with wildcards overrules it only if it names this word. None: any matching rule does.
    must_name: str | None = None
    exact: bool = False  # only a rule without wildcards overrules it

    def overruled(self, globs: list[str]) -> bool:
        """Whether one of these rules, which all match the command, allows it anyway."""
        words = {word.partition("=")[0].rstrip("*") for rule in globs for word in rule.split()}
        return bool(globs) and not self.exact and self.must_name in (None, *words)


def question_for(
    command: str, start: "Place", given: list[str], remembered: list[str]
) -> ApprovalAsked | None:
    """None if the line may run unasked, by the globs of `--allow` and those of "always"."""
    try:
        steps = bash_syntax.parse(command)
    except Unclear as error:
        return ApprovalAsked("bash", command, str(error))
    exact_line = glob.escape(command.strip(" \t\n"))
    if exact_line in given + remembered:
        return None
    try:
        objected = list(_steps_to_approve(steps, start, given, remembered))
    except Unclear as error:
        return ApprovalAsked("bash", command, str(error), rules=(f"bash:{exact_line}",))
    if not objected:
        return None
    step, objection, _ = objected[0]
    reason = one_line(objection.why, REASON_LENGTH)
    if len(steps) > 1 and step.source in command:  # which part of the line it is about
        reason = f"{one_line(step.source, REASON_LENGTH)}: {reason}"
    if len(objected) > 1:
        reason += f" (and {len(objected) - 1} more)"
    offers = [_globs_to_offer(*each) for each in objected]
    patterns = [pattern for offer in offers for pattern in offer] if all(offers) else [exact_line]
    rules = tuple(f"bash:{pattern}" for pattern in dict.fromkeys(patterns))
    return ApprovalAsked("bash", command, reason, rules=rules)


def only_reads(command: str, start: "Place") -> bool:
    try:
        return not any(_steps_to_approve(bash_syntax.parse(command), start, [], []))
    except Unclear:
        return False


def check_files_read(commands: Iterable[str], start: "Place") -> None:
    """Call the guard on each file that these lines are known to read. Raises `FilesUnknown`."""
    for command in dict.fromkeys(commands):
        places = [start]
        try:
            for step in bash_syntax.parse(command):
                for place in places[:MAX_FOLDERS]:
                    deque(place.objections(step), maxlen=0)
                places = list(dict.fromkeys(at for place in places for at in place.after(step)))
        except FilesUnknown:
            raise
        except Unclear:
            continue


@frozen
class Place:
    """A folder that a step may run in."""

    folder: Path
    guard: Guard
    is_denied: Callable[[Path], bool]  # quick, as it is asked about each file of a walk
    deadline: float = Factory(lambda: time.monotonic() + LOOK_SECONDS)

    def objections(self, step: Step) -> Iterator[Objection]:
        """Yields nothing if the step only reads inside the workspace. Raises `Unclear`."""
        match step:
            case Redirect(writes=True):
                yield Objection("it writes a file")
            case Redirect(target=target):
                yield from self._command([Word("cat", "cat"), Word("--", "--"), target])
            case SimpleCommand(words=words, assignments=count):
                for name in (word.source.partition("=")[0] for word in words[:count]):
                    yield Objection(f"it sets {name}", name)
                if words[count:]:
                    yield from self._command(list(words[count:]))

    def after(self, step: Step) -> list["Place"]:
        """Where the next step may run. A `cd` that does not run first may not have happened."""
        if isinstance(step, Redirect):
            return [self]
        match [None if word.pattern else word.text for word in step.words[step.assignments :]]:
            case ["cd", str(target)] if target[:1] != "-":
                named = Path(os.path.normpath(self.folder / target))
                if step.runs_first and os.path.isdir(named) and os.access(named, os.X_OK):
                    return [evolve(self, folder=named)]
                real = real_path(self.folder / target)
                return [self, evolve(self, folder=named), evolve(self, folder=real)]
            case ["cd" | "pushd" | "popd", *_]:
                raise Unclear("Skein cannot tell which folder it changes to")
        return [self]

    def _command(self, words: list[Word]) -> Iterator[Objection]:
        name = words[0].text
        looks_up_a_program = [word.text for word in words[:2]] == ["command", "-v"]
        if name is None or words[0].pattern:
            yield Objection("its program is known only once it runs", exact=True)
        elif read_only.asks_for_version([word.source for word in words], self.folder):
            return
        elif name == "git":
            yield from self._git(words[1:])
        elif name in (*READERS, "cd", "find") and " " not in name:
            yield from self._read(name, words[1:])
        elif read_only.TEXT_ONLY.fullmatch(name) or looks_up_a_program:
            yield from self._print(name, words[1:])
        else:
            yield Objection(f"{name} may do more than read", exact=".." in name.split("/"))

    def _print(self, name: str, words: list[Word]) -> Iterator[Objection]:
        if name == "printf" and words:  # -v and %n assign to a variable
            form = words[0].text
            if form is None or words[0].pattern or re.search(r"^-(v|-$)|%[^%a-gi\\s]*n", form):
                yield Objection("printf may set a variable", exact=True)
        for word in words:
            if not word.printable:
                yield Objection(f"{word.source} is known only once it runs")
            yield from self._paths(self._matches(word), opens=False)

    def _git(self, words: list[Word]) -> Iterator[Objection]:
        match [None if word.pattern else word.text for word in words[:2]]:
            case ["--no-pager", *_]:
                yield from self._git(words[1:])
            case ["-C", str(folder)]:
                yield from self._paths([folder], opens=False)
                yield from evolve(self, folder=self.folder / folder)._git(words[2:])
            case [str(option), *_] if option.startswith("-") and option != "--version":
                yield Objection(f"git {option} may run something", option.partition("=")[0])
            case [str(name), *_] if f"git {name}" in READERS:
                if in_git_folder(self.folder):  # its settings could name programs to run
                    yield Objection("git would take its settings from this folder", exact=True)
                yield from self._read(f"git {name}", words[1:])
            case [str(name), *_] if "/" not in name:
                if name != "--version":
                    yield Objection(f"git {name} may do more than read")
            case _:
                yield Objection("it names no git command", exact=True)

    def _read(self, name: str, words: list[Word]) -> Iterator[Objection]:
        arguments: list[str] = []
        strict = name not in read_only.COVERED_WHOLE
        for word in words:
            matches = self._matches(word)
            if word.text is None or any(match.startswith("-") for match in matches):
                yield Objection(f"{word.source} is known only once it runs", exact=strict)
                return
            # bash sorts matches by locale, so none may pass for a script or an option's value.
            yield from self._paths(matches, name in READERS and READERS[name].opens)
            arguments += [os.path.join(".", match) for match in matches] or [word.text]
        if name == "date":  # the value of -I is optional, so it is joined on or absent
            arguments = [re.sub(r"^(-u?I)[a-z]+\Z", r"\1", argument) for argument in arguments]
        reader = READERS.get(name, Reader(opens=False))
        parsed = (
            read_only.parse_find(arguments)
            if name == "find"
            else read_only.getopt(arguments, reader)
        )
        for option in parsed.risky:
            why = f"{name} {option} may write, run or read something else"
            yield Objection(why, option if strict else None)
        scripts = parsed.values("-e")
        if reader.script and not scripts and parsed.operands and not parsed.has("--files"):
            scripts = [parsed.operands.pop(0)]
        if name == "sed" and not all(map(read_only.READ_ONLY_SED.fullmatch, scripts)):
            yield Objection("the sed script may write or run something", exact=True)
        if read_only.changes_something(name, parsed):
            yield Objection(f"with these arguments {name} changes something", exact=name == "uniq")
        if read_only.may_show_secrets(name, parsed):
            yield Objection(f"with these arguments {name} may do more than read the workspace")
        paths = [".", *parsed.operands]
        if name == "cd":  # it takes `link/..` for the folder that holds the link
            paths += [os.path.normpath(self.folder / path) for path in parsed.operands]
        if name.startswith("git "):  # HEAD:path, -L1,5:path
            paths += [argument.rpartition(":")[2] for argument in arguments if ":" in argument]
        yield from self._paths(paths, reader.opens)
        if not parsed.risky or name in ("grep", "rg", "diff"):  # git would be run with them
            for objection in self._paths(self._files_reached(name, arguments, parsed), opens=True):
                yield evolve(objection, why=f"it would read what it finds, and {objection.why}")

    def _paths(self, paths: Iterable[str], opens: bool) -> Iterator[Objection]:
        for path in paths:
            self._seconds_left()
            if path != "/dev/null" and (why := self.guard(self.folder / path, opens)):
                yield Objection(f"{path} {why}", None if why == OUTSIDE else path)

    def _matches(self, word: Word) -> list[str]:
        """Expands a glob one level at a time, so that the deadline holds."""
        if word.pattern is None:
            return []
        found = ["/" if word.pattern.startswith("/") else ""]
        for part in filter(None, word.pattern.split("/")):
            parents, found = found, []
            for parent in parents:
                self._seconds_left()
                names = glob.glob(part, root_dir=self.folder / parent)
                if part != ".." and part.startswith(".") and fnmatchcase("..", part):
                    names.append("..")  # as bash did before 5.2
                found += [os.path.join(parent, name) for name in sorted(names)]
        return found

    def _files_reached(
        self, name: str, arguments: list[str], parsed: read_only.ParsedArguments
    ) -> Iterable[str]:
        """The files that a recursive command would come across and that may need approval."""
        if name == "rg" and not parsed.has("--files", "--version"):
            choosing = read_only.option_names(read_only.RG_CHOOSES_FILES)
            chosen = [pair for pair in parsed.options if pair[0] in choosing]
            options = [word for pair in chosen for word in pair if word is not None]
            files = self._listed_by(["rg", "--files", "--null", *options, "--", *parsed.operands])
            return [*{os.path.dirname(file) for file in files}, *self._secret_files(files)]
        if name == "git grep":
            return self._secret_files(self._listed_by(["git", "grep", "-lz", *arguments]))
        if READERS.get(name) is read_only.GIT_LOG and read_only.shows_content(name, arguments):
            command = read_only.names_only_command(name, arguments)
            return self._secret_files(self._listed_by(command))
        if name == "diff" or (name == "grep" and parsed.has("-r", "-R", "--recursive")):
            return self._walk(parsed, follow=name == "diff" or parsed.has("-R"))
        return []

    def _secret_files(self, files: list[str]) -> list[str]:
        names = filter(self._may_be_secret, (file.rpartition(":")[2] for file in files))
        return [name for name in names if self.guard(self.folder / name, True) == SECRET]

    def _may_be_secret(self, path: str) -> bool:
        place = Path(os.path.normpath(self.folder / path))
        return is_secret_file(place) or self.is_denied(place)

    def _walk(self, parsed: read_only.ParsedArguments, follow: bool) -> Iterator[str]:
        own = {real_path(path).name for path in private_dirs()}
        skipped = parsed.values("--exclude-dir")
        for top in parsed.operands or ["."]:
            for folder, folders, files in os.walk(self.folder / top, followlinks=follow):
                self._seconds_left()
                folders[:] = [
                    x for x in folders if not any(read_only.glob_matches(p, x) for p in skipped)
                ]
                for name in folders + files:
                    linked = follow and os.path.islink(f"{folder}/{name}")
                    guarded = linked or name in own or self._may_be_secret(f"{folder}/{name}")
                    if guarded and (name in folders or read_only.included(name, parsed)):
                        yield f"{folder}/{name}".removeprefix(f"{self.folder}/")

    def _listed_by(self, command: list[str]) -> list[str]:
        """Runs a read-only command in a form that only names the files that it would show."""
        try:
            done = capture(command, environment.for_settings(), self._seconds_left(), self.folder)
        except (FileNotFoundError, NotADirectoryError):
            return []  # the command itself will fail too
        except (OSError, subprocess.TimeoutExpired) as error:
            raise FilesUnknown("Skein could not find out which files it reads") from error
        failed = command[0] == "git" and done.returncode > 1
        if failed and not read_only.GIT_FINDS_NOTHING.search(os.fsdecode(done.stderr)):
            raise Unclear("Skein could not find out which files it reads")
        return [name.lstrip("\n") for name in os.fsdecode(done.stdout).split("\0")]

    def _seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise FilesUnknown(
                f"it reads more files than Skein can look over in {LOOK_SECONDS} seconds"
            )
        return left


def _steps_to_approve(
    steps: list[Step], start: Place, given: list[str], remembered: list[str]
) -> Iterator[tuple[Step, Objection, bool]]:
    """The steps that need approval, each with the first objection that no rule overrules.

    The flag says that the step runs in another folder, or gets input from another command. A stored
    "always" for the same words does not cover that: `rm -r *` and `bash` then do something else.
    """
    places = [start]
    for step in steps:
        moved = any(place.folder != start.folder for place in places)
        has_other_context = moved or (isinstance(step, SimpleCommand) and step.may_get_input)
        globs = given + remembered
        if has_other_context and not _ROUTINE_COMMAND.match(step.source):
            globs = given + [rule for rule in remembered if rule != glob.escape(step.source)]
        rules = [x for x in globs if isinstance(step, SimpleCommand) and _covers(x, step.source)]
        if glob.escape(step.source) not in rules:
            objections = (x for place in places for x in place.objections(step))
            if objection := next((x for x in objections if not x.overruled(rules)), None):
                yield step, objection, has_other_context
        places = list(dict.fromkeys(after for place in places for after in place.after(step)))
        if len(places) > MAX_FOLDERS:
            raise Unclear("it changes folder too often to follow")


def _covers(pattern: str, command: str) -> bool:
    """`pytest*` covers pytest, and not a program in a folder whose name starts that way."""
    named = pattern.partition(" ")[0]
    same_place = "/" in named or named.startswith("*") or "/" not in command.partition(" ")[0]
    return same_place and fnmatchcase(command, pattern)


def _globs_to_offer(step: Step, objection: Objection, has_other_context: bool) -> list[str]:
    """The globs that "always" would store. Empty where the step's words leave open what it does."""
    if isinstance(step, Redirect):
        return []
    start = _ROUTINE_COMMAND.match(step.source)
    if start and not objection.exact and ".." not in start[0]:
        return [start[0], f"{start[0]} *"]
    if has_other_context or any(word.text is None for word in step.words):
        return []
    return [glob.escape(step.source)]
