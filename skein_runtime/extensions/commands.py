"""Custom commands: Markdown files that the user sends by name, with arguments filled in."""

import re
from pathlib import Path

from attrs import frozen

from skein_core.clips import one_line
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import front_matter, instructions
from skein_runtime.extensions.instructions import MAX_FILE, Reader, Warn
from skein_runtime.shell.output import plain

PLACES = (".skein/commands", ".claude/commands")
USE_COMMAND = "Do what the attached command `{name}` says. {request}"
NOT_RUN = "[The shell commands marked with ! above were not run, so their output is missing.]"
_SHELL = re.compile(r"(?m)(?<![\w`])!`[^`\n]+`|^[ \t]*```!")


@frozen
class Command:
    """Also a skill, as the user calls it."""

    name: str
    description: str
    path: Path
    text: str
    front: str  # its front matter
    is_skill: bool = False
    is_alias: bool = False  # a skill, under the name of its folder as well as its own

    @property
    def hint(self) -> str:
        """What to type after the name. It starts with a bracket, as it may be left out."""
        hint = one_line(front_matter.field(self.front, "argument-hint"), 60) or "[REQUEST]"
        return hint if hint.startswith(("[", "<")) else f"[{hint}]"

    def filled(self, typed: str) -> str:
        from skein_runtime.extensions import arguments  # launch does without it

        return arguments.filled(self.text, self.front, typed, self.is_skill)


def with_shell_lines_noted(text: str, source: Command, warn: Warn) -> str:
    """Claude Code runs !`command` as it reads a file. Here a file never starts a program."""
    if not _SHELL.search(source.text):
        return text
    warn(f"Skein does not run the !`command` lines of {source.path}. The model gets them as text.")
    return f"{text}\n\n{NOT_RUN}"


def find(root: Path, reader: Reader) -> dict[str, Command]:
    """Of two with one name, the nearer to the workspace wins."""
    found: dict[str, Command] = {}
    for place, repository, project in instructions.places(root, PLACES):
        here: dict[str, Command] = {}
        for path in instructions.markdown_files(place, reader.warn):
            try:
                command = _parse(path, place, reader.read(path, MAX_FILE, repository), project)
            except SkeinError as error:
                reader.warn(f"Skipped: {error}")
                continue
            if (first := here.setdefault(command.name, command)).path != path:
                reader.warn(f"Skipped: {path} gives /{command.name}, as {first.path} does.")
        found = here | found
    return found


def name_for(text: str) -> str:
    return re.sub(r"[^\w:-]+", "-", text).lower()[:64]


def description_of(front: str, body: str) -> str:
    """Where the front matter has none, the first paragraph stands in."""
    return front_matter.field(front, "description") or plain(body.split("\n\n")[0].lstrip("# "))


def with_folders(text: str, path: Path, project: Path) -> str:
    """Fills in Claude Code's variables for the folders of this file and of its project."""
    text = text.replace("${CLAUDE_SKILL_DIR}", str(path.parent))
    return text.replace("${CLAUDE_PROJECT_DIR}", str(project))


def _parse(path: Path, place: Path, text: str, project: Path) -> Command:
    front, body = front_matter.split(text)
    if not body:
        raise SkeinError(f"{path} has no text to send.")
    name = name_for(":".join(path.relative_to(place).with_suffix("").parts))
    description = one_line(description_of(front, body.partition("\n")[0]), 200)
    return Command(name, description, path, with_folders(body, path, project), front)
