"""The commands that only read, and what stands against running one of them unasked."""

import glob
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from attrs import Factory, define, evolve, frozen

from skein_runtime.commands import Command, Redirect, Step, Unclear, Word
from skein_runtime.folders import config_dir, data_dir
from skein_runtime.permissions import OUTSIDE, SECRET, in_git_folder

LOOK_SECONDS = 3  # for finding out which files a whole line would read


@frozen
class Reader:
    """A row names its harmless options or, where those are legion, its risky ones."""

    flags: str | None = None  # harmless and without a value; None is all but the risky ones
    valued: str = ""  # harmless, with a value that is no file
    risky: str = ""  # they write, run a program, follow links or read files named elsewhere
    opens: bool = True  # false where it shows names and sizes only
    script: bool = False  # without -e, its first operand is a pattern or a script


_GREP = (
    "-EFGPHILRabchilnoqrsvwxz --color --count --extended-regexp --files-with-matches --recursive "
    "--fixed-strings --ignore-case --invert-match --line-number --only-matching --word-regexp"
)
_GREP_VALUED = "-ABCem --after-context --before-context --context --max-count"
_GREP_FILES = "--binary-files --exclude --exclude-dir --include"
_RG = (
    "-FHINPSUachilnopqsuvwx --case-sensitive --column --count --files --files-with-matches --json "
    "--fixed-strings --heading --hidden --ignore-case --line-number --multiline --no-heading "
    "--no-ignore --no-messages --only-matching --smart-case --version --vimgrep --word-regexp"
)
_RG_VALUED = f"{_GREP_VALUED} -MTgrt --color --glob --max-columns --max-depth --sort --type"
_RG_CHOOSES_FILES = "-Tgtu --glob --hidden --max-depth --no-ignore --type"
_LOG = Reader(valued="-GLSn", risky="-O --ext-diff --output --show-signature --stdin --textconv")
_BRANCH = "-alrv --all --contains --list --merged --no-merged --remotes --show-current --verbose"
READERS = {
    **dict.fromkeys(("cat", "cmp", "comm", "head", "nl", "od", "rev", "tac", "tail"), Reader()),
    **dict.fromkeys(("readlink", "realpath", "stat"), Reader(opens=False)),
    **dict.fromkeys(("md5sum", "sha256sum", "shasum"), Reader("")),
    **dict.fromkeys(("test", "["), Reader(risky="-v", opens=False)),  # -v evaluates `a[$(...)]`
    "grep": Reader(_GREP, f"{_GREP_VALUED} {_GREP_FILES}", script=True),
    "cut": Reader("-s --complement", "-bcdf"),
    "diff": Reader("-BNabciqrsuwy --brief --color --recursive --unified", "-Ux --exclude"),
    "du": Reader(risky="-LX --dereference --exclude-from --files0-from", opens=False),
    "file": Reader("-Lbi --brief --mime --mime-type"),
    "ls": Reader(risky="-L --dereference", opens=False),
    "rg": Reader(_RG, _RG_VALUED, script=True),
    "sed": Reader("-Enr --quiet", "-e", script=True),
    "sort": Reader("-Vbdfghnrsuz --numeric-sort --reverse --unique", "-kt"),
    "tree": Reader(risky="-HRlo --fromfile --fromtabfile --gitfile --infofile", opens=False),
    "uniq": Reader("-cdiu --count", "-fsw"),
    "wc": Reader(risky="--files0-from"),
    **{f"git {name}": _LOG for name in ("diff", "log", "rev-list", "shortlog", "show")},
    **{f"git {name}": Reader(opens=False) for name in ("check-ignore", "ls-tree", "merge-base")},
    "git blame": Reader("-CMelnpstw --date --line-porcelain --porcelain", "-L"),
    "git branch": Reader(_BRANCH, "--format --sort"),
    "git describe": Reader("--abbrev --all --always --long --tags"),
    "git grep": Reader("-EFGHIPWchilnpvw --cached --line-number", _GREP_VALUED, script=True),
    "git ls-files": Reader(risky="-X --exclude-from --exclude-per-directory", opens=False),
    "git remote": Reader("-v"),
    "git rev-parse": Reader(opens=False),
    "git stash": Reader(""),
    "git status": Reader(risky="-v --verbose", opens=False),
    "git tag": Reader("-ln --list", "--sort"),
}
_TEXT_ONLY = re.compile(
    ":|basename|dirname|echo|false|printf|pwd|seq|sleep|tr|true|type|uname|which|whoami"
)
_FIND_RISKY = re.compile(r"-(exec.*|ok.*|delete|fprint.*|fls|files0-from|follow|[A-Z]*L[A-Z]*|f)")
_ADDRESS = r"(\d+|\$|/([^/\\[\n]|\\.|\[\^?+[^][/\\\n]+\])*/)"
_SUBSTITUTE = rf"s(?=/){_ADDRESS}([^/\\\n]|\\.)*/[gp]*"
_SED = re.compile(rf"( *+({_ADDRESS}(,\+?{_ADDRESS})?)? *([pdq=]|{_SUBSTITUTE}) *(;|\Z))++")
_PATCH = re.compile(r"-\w*[pucU]|--(patch|unif|cc|dd|diff-m|remerge|word-d|color-w|bin|check)")
_SUMMARY = re.compile(r"-s$|--(stat|numstat|shortstat|name-|no-patch|quiet)")
_LAYOUT = re.compile(r"-[MC]|--(check|find-[rc]|format=|graph|line-p|oneline|pretty|rel)")
_GIT_FINDS_NOTHING = re.compile("not a git repo|unknown revision|bad revision|any commits", re.I)


@frozen
class Objection:
    why: str
    # What a rule with wildcards must spell out to overrule it. None: any matching rule does.
    spelled: str | None = None
    exact: bool = False  # only a rule without wildcards does

    def overruled(self, globs: list[str]) -> bool:
        """By these rules, which all match the command."""
        words = {word.partition("=")[0].rstrip("*") for rule in globs for word in rule.split()}
        return bool(globs) and not self.exact and self.spelled in (None, *words)


@define
class _Call:
    options: list[tuple[str, str | None]] = Factory(list)
    operands: list[str] = Factory(list)
    risky: list[str] = Factory(list)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value or "" for name, value in self.options if name in names]


@frozen
class Place:
    """A folder that a step may run in."""

    folder: Path
    guard: Callable[[Path, bool], str | None]  # why a file may not be opened (True) or listed
    deadline: float = Factory(lambda: time.monotonic() + LOOK_SECONDS)

    def objections(self, step: Step) -> Iterator[Objection]:
        """None at all where the step only reads inside the workspace. Raises `Unclear`."""
        match step:
            case Redirect(writes=True):
                yield Objection("it writes a file")
            case Redirect(target=target):
                yield from self._command([Word("cat", "cat"), Word("--", "--"), target])
            case Command(words=words, assignments=count):
                for name in (word.source.partition("=")[0] for word in words[:count]):
                    yield Objection(f"it sets {name}", name)
                if words[count:]:
                    yield from self._command(list(words[count:]))

    def after(self, step: Step) -> list["Place"]:
        """Where the next step may run. Unless a `cd` leads the line, it may not have happened."""
        if isinstance(step, Redirect):
            return [self]
        match [None if word.pattern else word.text for word in step.words[step.assignments :]]:
            case ["cd", str(target)] if target[:1] != "-":
                named = Path(os.path.normpath(self.folder / target))
                if step.leads and os.path.isdir(named) and os.access(named, os.X_OK):
                    return [evolve(self, folder=named)]
                real = Path(os.path.realpath(self.folder / target))
                return [self, evolve(self, folder=named), evolve(self, folder=real)]
            case ["cd" | "pushd" | "popd", *_]:
                raise Unclear("Skein cannot tell which folder it changes to")
        return [self]

    def _command(self, words: list[Word]) -> Iterator[Objection]:
        name = words[0].text
        if name is None or words[0].pattern:
            yield Objection("its program is known only once it runs", exact=True)
        elif name == "git":
            yield from self._git(words[1:])
        elif name in (*READERS, "cd", "find") and " " not in name:
            yield from self._read(name, words[1:])
        elif _TEXT_ONLY.fullmatch(name) or [word.text for word in words[:2]] == ["command", "-v"]:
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
                if in_git_folder(self.folder):  # any files can pass for one, and name programs
                    yield Objection("git would take its settings from this folder", exact=True)
                yield from self._read(f"git {name}", words[1:])
            case [str(name), *_] if "/" not in name:
                if name != "--version":
                    yield Objection(f"git {name} may do more than read")
            case _:
                yield Objection("it names no git command", exact=True)

    def _read(self, name: str, words: list[Word]) -> Iterator[Objection]:
        arguments: list[str] = []
        for word in words:
            matches = self._matches(word)
            if word.text is None or any(match.startswith("-") for match in matches):
                yield Objection(f"{word.source} is known only once it runs", exact=True)
                return
            # bash sorts matches by locale, so none may pass for a script or an option's value.
            yield from self._paths(matches, name in READERS and READERS[name].opens)
            arguments += [os.path.join(".", match) for match in matches] or [word.text]
        reader = READERS.get(name, Reader(opens=False))
        call = _find(arguments) if name == "find" else _getopt(arguments, reader)
        for option in call.risky:
            yield Objection(f"{option} may write, run or read something else", option)
        scripts = call.values("-e")
        if reader.script and not scripts and call.operands and not call.has("--files"):
            scripts = [call.operands.pop(0)]
        if name == "sed" and not all(map(_SED.fullmatch, scripts)):
            yield Objection("the sed script may write or run something", exact=True)
        if _changes(name, call):
            yield Objection(f"with these arguments {name} changes something", exact=name == "uniq")
        paths = [".", *call.operands]
        if name == "cd":  # it takes `link/..` for the folder that holds the link
            paths += [os.path.normpath(self.folder / path) for path in call.operands]
        if name.startswith("git "):  # HEAD:path, -L1,5:path
            paths += [argument.rpartition(":")[2] for argument in arguments if ":" in argument]
        yield from self._paths(paths, reader.opens)
        if not call.risky:
            for objection in self._paths(self._met(name, arguments, call), opens=True):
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

    def _met(self, name: str, arguments: list[str], call: _Call) -> Iterable[str]:
        """Of what a command finds by itself, whatever could be guarded."""
        if name == "rg" and not call.has("--files", "--version"):
            chosen = [pair for pair in call.options if pair[0] in _spelled(_RG_CHOOSES_FILES)]
            options = [word for pair in chosen for word in pair if word is not None]
            files = self._list(["rg", "--files", "--null", *options, "--", *call.operands])
            return [*{os.path.dirname(file) for file in files}, *self._secret(files)]
        if name == "git grep":
            return self._secret(self._list(["git", "grep", "-lz", *arguments]))
        if READERS.get(name) is _LOG and _shows_content(name, arguments):
            return self._secret(self._list(_naming_files(name, arguments)))
        if name == "diff" or (name == "grep" and call.has("-r", "-R", "--recursive")):
            return self._walk(call, follow=name == "diff" or call.has("-R"))
        return []

    def _secret(self, files: list[str]) -> list[str]:
        names = (file.rpartition(":")[2] for file in files if ".env" in file.lower())
        return [name for name in names if self.guard(self.folder / name, True) == SECRET]

    def _walk(self, call: _Call, follow: bool) -> Iterator[str]:
        own = {os.path.basename(os.path.realpath(path)) for path in (config_dir(), data_dir())}
        skipped = call.values("--exclude-dir")
        for top in call.operands or ["."]:
            for folder, folders, files in os.walk(self.folder / top, followlinks=follow):
                self._seconds_left()
                folders[:] = [x for x in folders if not any(_names(p, x) for p in skipped)]
                for name in folders + files:
                    linked = follow and os.path.islink(f"{folder}/{name}")
                    guarded = linked or name in own or ".env" in name.lower()
                    if guarded and (name in folders or _included(name, call)):
                        yield f"{folder}/{name}".removeprefix(f"{self.folder}/")

    def _list(self, command: list[str]) -> list[str]:
        """Runs a harmless command in a form that only names the files that it would show."""
        needed = ("HOME", "PATH", "XDG_CONFIG_HOME", "GIT_CONFIG_", "RIPGREP_")
        kept = {name: value for name, value in os.environ.items() if name.startswith(needed)}
        try:
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=kept,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._seconds_left(),
            )
        except (FileNotFoundError, NotADirectoryError):
            return []  # the command itself will fail too
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unclear("Skein could not find out which files it reads") from error
        failed = command[0] == "git" and done.returncode > 1
        if failed and not _GIT_FINDS_NOTHING.search(os.fsdecode(done.stderr)):
            raise Unclear("Skein could not find out which files it reads")
        return [name.lstrip("\n") for name in os.fsdecode(done.stdout).split("\0")]

    def _seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise Unclear(f"it reads more files than Skein can look over in {LOOK_SECONDS} seconds")
        return left


def _spelled(options: str) -> list[str]:
    """`-ab --long` as `-a`, `-b` and `--long`."""
    groups = ([x] if x.startswith("--") else [f"-{y}" for y in x[1:]] for x in options.split())
    return [name for group in groups for name in group]


def _getopt(arguments: list[str], reader: Reader) -> _Call:
    call, pending = _Call(), iter(arguments)
    flags, valued, risky = map(_spelled, (reader.flags or "", reader.valued, reader.risky))
    for argument in pending:
        late = bool(call.operands) and not reader.script  # BSD programs take it for an operand
        if reader.flags is None:  # which words are values is not known, so each may be a file
            call.operands += [argument, argument.partition("=")[2]]
        elif argument == "--":
            call.operands += pending
        elif not re.match("-.", argument) or late:
            call.operands.append(argument)
        for name, value in _options(argument, valued):
            if reader.flags is None:
                if any(option.startswith(name) for option in risky):  # it may be abbreviated
                    call.risky.append(name)
            elif name in valued:
                given = next(pending, "") if value is None else value
                call.options.append((name, given))
                call.operands += [given] if late else []
            elif name in flags or name[1].isdigit():
                call.options.append((name, None))
            else:
                call.risky.append(name)
    return call


def _options(argument: str, valued: list[str]) -> Iterator[tuple[str, str | None]]:
    if re.match("--.", argument):
        name, equals, value = argument.partition("=")
        yield name, value if equals else None
    elif re.match("-[^-]", argument):
        for end, letter in enumerate(argument[1:], 2):
            if f"-{letter}" in valued:
                yield f"-{letter}", argument[end:] or None
                return
            yield f"-{letter}", None


def _find(arguments: list[str]) -> _Call:
    takes_text = re.compile(r"-(i?(name|path|regex)|printf)").fullmatch
    paths = [word for before, word in pairwise(["", *arguments]) if not takes_text(before)]
    return _Call(operands=paths, risky=list(filter(_FIND_RISKY.fullmatch, arguments)))


def _changes(name: str, call: _Call) -> bool:
    if name in ("git branch", "git tag", "git remote"):
        listing = call.has("-l", "--list", "--contains", "--merged", "--no-merged")
        return bool(call.operands) and not listing
    if name == "git stash":
        return call.operands != ["list"]
    return name == "uniq" and len(call.operands) > 1


def _shows_content(name: str, arguments: list[str]) -> bool:
    first = next((argument for argument in arguments if argument.startswith("-")), "")
    by_default = name in ("git diff", "git show") and not _SUMMARY.match(first)
    return by_default or any(map(_PATCH.match, arguments))


def _naming_files(name: str, arguments: list[str]) -> list[str]:
    kept = [word for word in arguments if not (_SUMMARY.match(word) or _LAYOUT.match(word))]
    no_messages = [] if name == "git diff" else ["--format="]
    return [*name.split(), "--name-only", "-z", "--no-renames", *no_messages, *kept]


def _included(file: str, call: _Call) -> bool:
    """As GNU grep decides: by the last filter that matches, else against the first."""
    filters = [
        (x == "--include", y or "") for x, y in call.options if x[2:] in ("include", "exclude")
    ]
    for include, pattern in reversed(filters):
        if _names(pattern, file) or (include and re.search(r"[\[\\]", pattern)):
            return include
    return not (filters and filters[0][0])


def _names(pattern: str, name: str) -> bool:
    return not re.search(r"[\[\\]", pattern) and fnmatchcase(name, pattern)
