"""What runs unasked, what the user is asked about, and the rules that "always" stores."""

import fcntl
import glob
import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from skein_core.events import ApprovalAsked
from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.errors import SkeinError
from skein_runtime.permissions.paths import OUTSIDE, SECRET, in_git_folder, is_secret_file, resolved

if TYPE_CHECKING:
    from skein_runtime.permissions.bash_syntax import Step
    from skein_runtime.permissions.objections import Objection

MAX_FOLDERS = 32  # that the `cd`s of one line may lead to


# The starts of commands for which "always" covers any arguments. Others are stored as they are,
# also those of make, mvn and the like, where a further argument is a further target.
_RUNNER = re.compile(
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


def flag_for(question: ApprovalAsked) -> str:
    """What to add to Skein's command line so that this would run unasked."""
    return " ".join(f"--allow {shlex.quote(rule)}" for rule in question.rules) or "--yes"


class Permissions:
    """Each `for_` method returns the question to ask, or None where the action may just run."""

    def __init__(
        self,
        root: Path,
        *,
        yes: bool = False,
        allow: Iterable[str] = (),
        readable: Iterable[Path] = (),
    ) -> None:
        self.root = resolved(root)
        self.yes = yes
        self._store = config_dir() / "permissions.json"
        # A folder named inside the workspace could be a link that came with it.
        self._readable = [
            real
            for folder in readable
            if (real := resolved(folder)) == folder or not folder.is_relative_to(self.root)
        ]
        own = map(resolved, (config_dir(), data_dir(), *config_dir().glob("*.json")))
        self._own = [f"{path}/".lower() for path in own if path not in self.root.parents]
        stored = _load(self._store).get(str(self.root), [])
        self._rules = [_split(rule) for rule in allow]
        self._rules += [_split(rule, f" in {self._store}") for rule in stored]

    def for_file(self, tool: str, path: Path, *, writes: bool) -> ApprovalAsked | None:
        if self.yes or not (reason := self._guard(path, opens=True, writes=writes)):
            return None
        # Rules see where the path leads, or a link in the workspace could stretch them.
        real = resolved(path)
        shown = str(real.relative_to(self.root) if real.is_relative_to(self.root) else real)
        spellings = (str(real), os.path.relpath(real, self.root))
        globs = map(os.path.expanduser, self._globs(tool))
        if any(fnmatchcase(spelling, pattern) for pattern in globs for spelling in spellings):
            return None
        rule = f"{glob.escape(tool)}:{glob.escape(str(real))}"
        return ApprovalAsked(tool, shown, f"{shown} {reason}", rules=(rule,))

    def for_command(self, command: str) -> ApprovalAsked | None:
        if self.yes or "*" in self._globs("bash"):
            return None
        from skein_runtime.permissions.bash_syntax import (  # late: it loads the grammar
            Unclear,
            parse,
        )

        try:
            steps = parse(command)
        except Unclear as error:
            return ApprovalAsked("bash", command, str(error))
        globs, whole = self._globs("bash"), glob.escape(command.strip(" \t\n"))
        if whole in globs:
            return None
        try:
            objected = list(self._objected(steps, globs))
        except Unclear as error:
            return ApprovalAsked("bash", command, str(error), rules=(f"bash:{whole}",))
        if not objected:
            return None
        step, objection = objected[0]
        reason = _brief(objection.why)
        if len(steps) > 1 and step.source in command:  # which part of the line it is about
            reason = f"{_brief(step.source)}: {reason}"
        if len(objected) > 1:
            reason += f" (and {len(objected) - 1} more)"
        offers = [_offer(step, objection) for step, objection in objected]
        patterns = [pattern for offer in offers for pattern in offer] if all(offers) else [whole]
        rules = tuple(f"bash:{pattern}" for pattern in dict.fromkeys(patterns))
        return ApprovalAsked("bash", command, reason, rules=rules)

    def only_reads(self, command: str) -> bool:
        """Whether all of it only reads, inside the workspace. Rules and `yes` play no part."""
        from skein_runtime.permissions.bash_syntax import Unclear, parse

        try:
            return not any(self._objected(parse(command), []))
        except Unclear:
            return False

    def for_tool(self, name: str, subject: str) -> ApprovalAsked | None:
        if self.yes or any(fnmatchcase(subject, pattern) for pattern in self._globs(name)):
            return None
        reason = f"{name} is an external tool"
        return ApprovalAsked(name, subject, reason, rules=(f"{glob.escape(name)}:*",))

    def let_read(self, folder: Path) -> None:
        """From now on, what lies in this resolved folder is read unasked."""
        if folder not in self._readable:
            self._readable.append(folder)

    def remember(self, rules: Iterable[str]) -> None:
        """Allow these in this workspace from now on."""
        rules = list(rules)
        self._rules += [_split(rule) for rule in rules]
        try:
            _add(self._store, str(self.root), rules)
        except OSError as error:
            raise SkeinError(
                f"Cannot write {self._store}: {error.strerror}. The rule holds until Skein exits."
            ) from error

    def _globs(self, tool: str) -> list[str]:
        return [pattern for tools, pattern in self._rules if fnmatchcase(tool.lower(), tools)]

    def _objected(
        self, steps: "list[Step]", globs: list[str]
    ) -> "Iterator[tuple[Step, Objection]]":
        """The steps that need approval, each with the first objection that no rule overrules."""
        from skein_runtime.permissions.bash_syntax import SimpleCommand, Unclear
        from skein_runtime.permissions.objections import Place

        places = [Place(self.root, self._guard)]
        for step in steps:
            rules = [
                x for x in globs if isinstance(step, SimpleCommand) and _covers(x, step.source)
            ]
            if glob.escape(step.source) not in rules:
                objections = (x for place in places for x in place.objections(step))
                if objection := next((x for x in objections if not x.overruled(rules)), None):
                    yield step, objection
            places = list(dict.fromkeys(after for place in places for after in place.after(step)))
            if len(places) > MAX_FOLDERS:
                raise Unclear("it changes folder too often to follow")

    def _guard(self, path: Path, opens: bool, *, writes: bool = False) -> str | None:
        """Why the file needs approval, as the end of a sentence that starts with its name."""
        real = resolved(path)
        if opens and (is_secret_file(path) or is_secret_file(real)):
            return SECRET
        if not writes and any(real.is_relative_to(folder) for folder in self._readable):
            return None
        if f"{real}/".lower().startswith(tuple(self._own)):
            return "is among Skein's own settings and data"
        if not real.is_relative_to(self.root):
            return OUTSIDE
        if writes:
            names = {name.casefold() for name in (*path.parts, *real.parts)}
            if ".git" in names or in_git_folder(real):
                return "is among git's own files"
        return None


def _covers(pattern: str, command: str) -> bool:
    """`pytest*` covers pytest, and not a program in a folder whose name starts that way."""
    named = pattern.partition(" ")[0]
    same_place = "/" in named or named.startswith("*") or "/" not in command.partition(" ")[0]
    return same_place and fnmatchcase(command, pattern)


def _offer(step: "Step", objection: "Objection") -> list[str]:
    """The globs that would allow this step. None where its words leave open what it does."""
    from skein_runtime.permissions.bash_syntax import Redirect

    if isinstance(step, Redirect):
        return []
    start = _RUNNER.match(step.source)
    if start and not objection.exact and ".." not in start[0]:
        return [start[0], f"{start[0]} *"]
    if step.fed or any(word.text is None for word in step.words):
        return []
    return [glob.escape(step.source)]


def _brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 80 else f"{line[:79]}…"


def _split(rule: str, place: str = "") -> tuple[str, str]:
    tools, _, pattern = (part.strip(" \t\r\n") for part in rule.partition(":"))
    if len(tools.split()) != 1 or not pattern:
        raise SkeinError(f"The rule {rule!r}{place} is not TOOL:GLOB, such as 'bash:git log*'.")
    return tools.lower(), pattern


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    workspaces: dict[str, list[str]] = {}


def _load(store: Path) -> dict[str, list[str]]:
    """The stored rules by workspace. `json` takes a BOM and odd file names; msgspec does not."""
    try:
        content = store.read_bytes()
        return msgspec.convert(json.loads(content), _Stored).workspaces if content.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise SkeinError(f"Cannot read {store}: {error}. Mend or delete the file.") from error


def _add(store: Path, root: str, rules: list[str]) -> None:
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        workspaces = _load(store)
        workspaces[root] = list(dict.fromkeys([*workspaces.get(root, []), *rules]))
        target = resolved(store)  # a link into the user's dotfiles stays a link
        with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False) as draft:
            draft.write(json.dumps({"version": 1, "workspaces": workspaces}, indent=2) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(target)
