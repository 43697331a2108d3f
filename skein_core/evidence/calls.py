"""Where a check starts its test runner, and a command that runs only some of its tests.

Whatever is not understood on the way is written as UNKNOWN, and a call that holds it is given up.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.commands import MAX_DEPTH, Scripts, Step, path_in, scripts_behind, steps
from skein_core.evidence.makefiles import UNKNOWN
from skein_core.evidence.runners import RUNNERS
from skein_core.evidence.runners.row import Runner, Target

MAX_SCRIPTS = 100  # followed in one search

_WRAPPER = (
    r"env( -u \S+)*|cross-env|exec|time|nice|xvfb-run( -a)?|timeout( -[ks] \S+| -\S+)* \S+"
    r"|(uv|poetry|pdm|pipenv) run( (--with|--extra|--group|--python|-p) \S+| -(?!-dir)\S+)*"
    r"|(npx|bunx)( --no\S*| -y| --yes)*|(npm|pnpm|yarn|bundle) exec( --)?|yarn( run)?|pnpm"
    r"|(c8|nyc)( (-r|--reporter|--include|--exclude) \S+| -(?!-require)\S+)*"
)
_LEFT_OUT = ("exec", "c8", "nyc")
_COVERAGE = re.compile(r"(?:(python[\d.]*) -m )?\bcoverage run(?: --source \S+| -\S+)*? -m\b")
_BUILDS_NOTHING = (
    r"(python[\d.]* -m )?(ruff|flake8|pylint|black|isort|mypy|pyright|codespell)|echo|printf|true"
    r"|eslint|oxlint|prettier|biome|xo|standard|stylelint|tsd|(vue-)?tsc( \S+)* --noEmit"
    r"|go (vet|fmt)|gofmt|golangci-lint|staticcheck|cargo (clippy|fmt)|rubocop|shellcheck"
)
_KEYWORDS = ("if", "for", "while", "until", "case", "function", "{", "!", "pushd", "exit", "eval")
_SUBSTITUTION = re.compile(r"\$[\w{(@*]|`")
_SCRIPTS_OWN_VARIABLE = re.compile(r"\$\{?([\d@*#]|BASH_SOURCE|npm_)")
_HIDDEN_OPTIONS = re.compile(r"\b(PYTEST_ADDOPTS|GOFLAGS|SPEC_OPTS|MOCHA_OPTIONS|MAVEN_ARGS)=")


def find(command: str, runner: str, read: Callable[[str], str]) -> e.RunnerCall | None:
    """`runner` is the one that the output shows. `read` gives a file's text, or "" for none."""
    if runner not in RUNNERS:
        return None
    calls = list(_Search(RUNNERS[runner], read).in_text(command, ".", 0))
    if len(calls) != 1:
        return None
    call = calls[0]
    if UNKNOWN in "".join([call.start, *call.arguments]) or re.match(r"/|\.\.", call.folder):
        return None
    return replace(call, complete=call.complete and not fails_fast(call, read))


def all_in(command: str, read: Callable[[str], str]) -> list[e.RunnerCall]:
    """The calls of any runner, also those that are not understood well enough to narrow them."""
    return [
        call for row in RUNNERS.values() for call in _Search(row, read).in_text(command, ".", 0)
    ]


def fails_fast(call: e.RunnerCall, read: Callable[[str], str]) -> bool:
    return bool(_HIDDEN_OPTIONS.search(call.start)) or RUNNERS[call.runner].fails_fast(
        call.arguments, lambda name: read(path_in(call.folder, name))
    )


def narrowed(call: e.RunnerCall, targets: Sequence[Target]) -> str | None:
    """A command to run in the workspace. The targets' files count from `call.folder`."""
    row = RUNNERS.get(call.runner)
    arguments = row.only(call.arguments, targets) if row else None
    return None if arguments is None else f"{call.start} {shlex.join(arguments)}".rstrip()


def only_lints(command: str, runner: str, read: Callable[[str], str]) -> bool:
    """Whether the command, apart from starting the runner, does nothing but lint and print."""
    search, harmless = _Search(RUNNERS[runner], read), f"{_BUILDS_NOTHING}|{RUNNERS[runner].starts}"
    return not search.may_build(command, ".", 0, harmless)


class _Search:
    """Yields each call of a runner, with the earlier steps that may build in its `start`."""

    def __init__(self, runner: Runner, read: Callable[[str], str]) -> None:
        self._runner, self._read = runner, read
        self._followed = 0

    def in_text(self, text: str, folder: str, depth: int) -> Iterator[e.RunnerCall]:
        earlier: list[str] = []
        all_steps = steps(_simplified(text))
        for step in all_steps:
            for call in self._in_step(step, folder, depth):
                yield _after(earlier, call, is_last=step is all_steps[-1] and step.then == ";")
            words = step.words
            if not words or step.then not in ("&&", ";") or words[0] in _KEYWORDS:
                earlier.append(UNKNOWN)
            elif words[0] == "cd":
                is_plain = len(words) == 2 and not re.search(r"[$`*]|^[-~]", words[1])
                earlier.append(step.text if is_plain else UNKNOWN)
                folder = path_in(folder, words[-1])
            elif "<<" in "".join(step.redirections):
                earlier.append(UNKNOWN)
            elif self.may_build(step.text, folder, depth):
                earlier.append(step.text)

    def _in_step(self, step: Step, folder: str, depth: int) -> Iterator[e.RunnerCall]:
        wrappers, typed, scripts = self._unwrap(step, folder, depth)
        words = step.words[len(step.typed) - len(typed) :]
        length = _matched(self._runner.starts, words)
        # The shell substitutes nothing within single quotes.
        unquoted = re.sub(r"""("[^"]*")|'[^']*'""", r"\1", " ".join(typed[length or 1 :]))
        doubts = [UNKNOWN] if _SUBSTITUTION.search(unquoted) or step.then[0] in "('\"" else []
        if length:
            start = " ".join(doubts + wrappers + typed[:length])
            yield e.RunnerCall(
                self._runner.name, start, tuple(words[length:]), folder, complete=True
            )
        elif scripts:
            for call in self._in_scripts(scripts, path_in(folder, scripts.folder), depth + 1):
                yield replace(call, start=_wrapped(doubts + wrappers, call.start))

    def _in_scripts(self, scripts: Scripts, folder: str, depth: int) -> Iterator[e.RunnerCall]:
        for index, (target, text) in enumerate(scripts.parts):
            for call in self.in_text(text, folder, depth):
                earlier = [] if scripts.folder == "." else [f"cd {shlex.quote(scripts.folder)}"]
                earlier += scripts.setup
                for other, part in scripts.parts[:index]:
                    if self.may_build(part, folder, depth):
                        # Only make can tell whether another target is due.
                        earlier.append(f"sh -c {shlex.quote(part)}" if other == target else UNKNOWN)
                is_last = index == len(scripts.parts) - 1 and scripts.kind in ("inline", "package")
                yield _after(earlier, call, is_last)

    def may_build(
        self, text: str, folder: str, depth: int, harmless: str = _BUILDS_NOTHING
    ) -> bool:
        for step in steps(text):
            if not all(re.search(r"(/dev/null|&\d)$", target) for target in step.redirections):
                return True
            _, typed, scripts = self._unwrap(step, folder, depth)
            if _matched(harmless, typed):
                continue
            if not scripts or not scripts.parts:
                return True
            place = path_in(folder, scripts.folder)
            if any(self.may_build(part, place, depth + 1, harmless) for _, part in scripts.parts):
                return True
        return False

    def _unwrap(
        self, step: Step, folder: str, depth: int
    ) -> tuple[list[str], list[str], Scripts | None]:
        """The wrappers and the words after them, both as typed, and the scripts that those run."""
        wrappers: list[str] = []
        typed, words = step.typed, step.words
        while words and depth < MAX_DEPTH and self._followed < MAX_SCRIPTS:
            is_variable = re.match(r"\w+=", words[0])
            if not is_variable and (scripts := scripts_behind(words, folder, self._read)):
                self._followed += 1
                return wrappers, typed, scripts
            length = 1 if is_variable else _matched(_WRAPPER, words)
            if not length:
                break
            if posixpath.basename(words[0]) not in _LEFT_OUT or is_variable:
                wrappers += typed[:length]
            typed, words = typed[length:], words[length:]
        return wrappers, typed, None


def _simplified(text: str) -> str:
    """Writes common idioms in forms that the search can follow."""
    text = _SCRIPTS_OWN_VARIABLE.sub(UNKNOWN, text.replace("$(pwd)", "${PWD}"))
    text = _COVERAGE.sub(lambda found: f"{found[1] or 'python3'} -m", text)
    return re.sub(r"(?m)^(cd .*) \|\| exit( \d+)?$", r"\1", text)


def _matched(pattern: str, words: list[str]) -> int:
    """How many whole words the pattern takes, from the program's base name on."""
    names = [*map(posixpath.basename, words[:1]), *words[1:]]
    line = " ".join(re.sub(r"\s|^$", "_", name) for name in names)
    found = re.match(rf"(?:{pattern})(?:(?<= )|(?= )|$)", line)
    return len(found[0].split()) if found else 0


def _after(earlier: list[str], call: e.RunnerCall, is_last: bool) -> e.RunnerCall:
    start = " && ".join([*earlier, call.start])
    return replace(call, start=start, complete=call.complete and is_last)


def _wrapped(wrappers: list[str], start: str) -> str:
    """The wrappers of a script must cover each of its steps."""
    if not wrappers or not re.search(r"[&$=]", start):
        return " ".join([*wrappers, start])
    if all(re.match(r"\w+=", word) for word in wrappers):
        return " && ".join([*(f"export {word}" for word in wrappers), start])
    return " ".join([*wrappers, "bash -c", shlex.quote(f'{start} "$@"'), "bash"])
