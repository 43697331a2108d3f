"""Custom commands: Markdown files that the user sends by name, with arguments filled in."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from skein_core.clips import one_line
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import front_matter, instructions
from skein_runtime.extensions.instructions import Reader, Warn, entries
from skein_runtime.shell.output import plain

PLACES = (".skein/commands", ".claude/commands")
MAX_FILE = 200_000  # characters
MAX_DEPTH = 4  # folders under one of `PLACES`
MAX_ENTRIES = 5000  # looked at in one place, since a link there may lead to a huge tree
USE_COMMAND = "Do what the attached command `{name}` says. {request}"
NOT_RUN = "[The shell commands marked with ! above were not run, so their output is missing.]"
_SHELL = re.compile(r"(?m)(?<![\w`])!`[^`\n]+`|^[ \t]*```!")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
# $1.50 and $1,000 are prices.
_PLACEHOLDER = re.compile(
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,2})\]"
    r"|(?P<number>\d{1,2})(?![.,]?\d)|(?P<name>[A-Za-z_]\w*))"
)


@frozen
class Command:
    """Also a skill, as the user calls it."""

    name: str
    description: str
    path: Path
    text: str
    front: str  # its front matter
    is_skill: bool = False

    @property
    def hint(self) -> str:
        """What to type after the name. It starts with a bracket, as it may be left out."""
        hint = one_line(front_matter.field(self.front, "argument-hint"), 60) or "[REQUEST]"
        return hint if hint.startswith(("[", "<")) else f"[{hint}]"

    def filled(self, arguments: str) -> str:
        """In one pass, so that a `$1` in what the user typed stays as it is."""
        words = ["".join(groups) for groups in _WORD.findall(arguments)]
        names = re.findall(r"\w+", front_matter.field(self.front, "arguments"))
        named = dict(zip(names, words + [""] * len(names), strict=False), ARGUMENTS=arguments)
        # Claude Code first counted from $1 and now counts from $0. Files of both kinds are about.
        used = (found for found in _PLACEHOLDER.finditer(self.text) if not found["escape"])
        first = 0 if any(found["index"] or found["number"] == "0" for found in used) else 1

        def value(found: re.Match[str]) -> str:
            if found["name"] and found["name"] not in named:
                return found[0]
            if found["escape"]:
                return found[0][1:]
            if found["name"]:
                return named[found["name"]]
            index = int(found["index"] or int(found["number"]) - first)
            return words[index] if 0 <= index < len(words) else found[0]

        return _PLACEHOLDER.sub(value, self.text)


def with_shell_lines_noted(text: str, source: Command, warn: Warn) -> str:
    """Claude Code runs !`command` as it reads a file. Here a file never starts a program."""
    if not _SHELL.search(source.text):
        return text
    warn(f"Skein does not run the !`command` lines of {source.path}. The model gets them as text.")
    return f"{text}\n\n{NOT_RUN}"


def find(root: Path, reader: Reader) -> dict[str, Command]:
    """Of two with one name, the nearer to the workspace wins."""
    found: dict[str, Command] = {}
    for place, repository in instructions.places(root, PLACES):
        here: dict[str, Command] = {}
        for path in _command_files(place, reader.warn):
            try:
                command = _parse(path, place, reader.read(path, MAX_FILE, repository))
            except SkeinError as error:
                reader.warn(f"Skipped: {error}")
                continue
            if (first := here.setdefault(command.name, command)).path != path:
                reader.warn(f"Skipped: {path} gives /{command.name}, as {first.path} does.")
        found = here | found
    return found


def _command_files(place: Path, warn: Warn) -> Iterator[Path]:
    pending, folders = deque(entries(place)), {real_path(place)}
    for _ in range(MAX_ENTRIES):
        if not pending:
            return
        path = pending.popleft()
        if path.name.startswith(".") or path.name.lower() in ("readme.md", "node_modules"):
            continue
        if not os.path.isdir(path):
            yield from [path] * (path.suffix.lower() == ".md")
        elif len(path.relative_to(place).parts) > MAX_DEPTH:
            warn(f"Skipped: {path} is over {MAX_DEPTH} folders down.")
        elif (real := real_path(path)) not in folders:  # links may lead to one twice
            folders.add(real)
            pending += entries(path)
    warn(f"Some commands may be left out: {place} has over {MAX_ENTRIES:,} files and folders.")


def name_for(text: str) -> str:
    return re.sub(r"[^\w:-]+", "-", text).lower()[:64]


def _parse(path: Path, place: Path, text: str) -> Command:
    front, body = front_matter.split(text)
    if not body:
        raise SkeinError(f"{path} has no text to send.")
    name = name_for(":".join(path.relative_to(place).with_suffix("").parts))
    description = front_matter.field(front or "", "description") or body.split("\n")[0].lstrip("# ")
    return Command(name, one_line(plain(description), 200), path, body, front or "")
