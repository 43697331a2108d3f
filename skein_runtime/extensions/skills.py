"""Skills: folders with a SKILL.md, which the model knows by description until it asks for one."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attrs import evolve, frozen

from skein_core.clips import one_line
from skein_core.events import Observed
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import commands, front_matter, instructions
from skein_runtime.extensions.commands import Command, name_for
from skein_runtime.extensions.instructions import (
    MAX_DEPTH,
    MAX_ENTRIES,
    MAX_FILE,
    MAX_TEXT,
    Reader,
    Warn,
    entries,
)
from skein_runtime.tools.tool import Context, Refusal, Tool, typed_tool

NAME = "skill"  # of the tool
PLACES = (".agents/skills", ".claude/skills")
MAX_DESCRIPTION = 1536  # characters, with `when_to_use`
MAX_RESERVED = MAX_TEXT // 4  # for the list of skills, however long the instructions are
HEADING = "Skills. Where one suits the work and you have the `skill` tool, load it first:"


@frozen
class LoadSkill:
    name: str


def find(root: Path, reader: Reader) -> dict[str, Command]:
    """Of two with one name, the nearer to the workspace wins. Its folder's name is an alias."""
    found: dict[str, Command] = {}
    aliases: dict[str, Command] = {}
    for place, repository, project in instructions.places(root, PLACES):
        here: dict[str, Command] = {}
        for path in _skill_files(place, reader.warn):
            try:
                skill = _parse(path, reader.read(path, MAX_FILE, repository), project)
            except SkeinError as error:
                reader.warn(f"Skipped: {error}")
                continue
            folder = name_for(path.parent.name)
            if (first := here.setdefault(skill.name, skill)).path == skill.path:
                aliases.setdefault(folder, evolve(skill, name=folder, is_alias=True))
            elif folder not in here:  # as when a skill was copied, and its `name` was kept
                here[folder] = evolve(skill, name=folder)
            else:
                reader.warn(f"Skipped: {path} is named {skill.name}, like {first.path}.")
        found = here | found
    return dict(sorted((aliases | found).items()))


def is_for_model(skill: Command) -> bool:
    """Otherwise only the user calls it."""
    hidden = front_matter.field(skill.front, "disable-model-invocation")
    return hidden.lower() not in ("true", "yes", "on", "1")


def _skill_files(place: Path, warn: Warn) -> Iterator[Path]:
    """The shallowest first. Collections keep their skills in groups, so those are looked into."""
    pending = deque((path, 1) for path in entries(place))
    tops = [path for path, _ in pending if not path.name.startswith(".")]
    fruitful: set[str] = set()
    groups: set[Path] = set()  # resolved, as links may lead to one twice
    for _ in range(MAX_ENTRIES):
        if not pending:
            break
        folder, depth = pending.popleft()
        if paths := entries(folder, "skill.md"):
            fruitful.add(folder.relative_to(place).parts[0])
            yield paths[0]
        elif (real := real_path(folder)) in groups:
            fruitful.add(folder.relative_to(place).parts[0])
        elif depth < MAX_DEPTH and folder.name not in (".git", "node_modules"):
            groups.add(real)
            pending += ((path, depth + 1) for path in entries(folder))
    if pending:
        warn(f"Some skills may be left out: {place} has over {MAX_ENTRIES:,} files and folders.")
        return
    for top in (top for top in tops if top.name not in fruitful):
        if os.path.isdir(top):
            warn(f"Skipped: {top} has no SKILL.md, in itself or {MAX_DEPTH - 1} folders down.")
        elif not os.path.exists(top):
            warn(f"Skipped: {top} is a link that leads nowhere.")
        elif top.suffix.lower() == ".md" and top.stem.lower() != "readme":
            warn(f"Skipped: {top} is no skill. Save it as SKILL.md in a folder of its own.")


def room_for(skills: Iterable[Command]) -> int:
    """The characters that instructions leave free for the list of these skills."""
    listing = with_listing("", skills, lambda _: None)
    return min(len(f"\n\n{listing}"), MAX_RESERVED)


def with_listing(text: str, skills: Iterable[Command], warn: Warn) -> str:
    """The instructions in `text`, followed by a line for each skill."""
    heading = f"\n\n{HEADING}"
    for skill in (skill for skill in skills if not skill.is_alias):
        longer = f"{text}{heading}\n- {skill.name}: {skill.description}".lstrip()
        if len(longer) <= MAX_TEXT:
            text, heading = longer, ""
        else:
            warn(f"/{skill.name} is not listed for the model: {MAX_TEXT:,} characters are used up.")
    return text


def tool(skills: Mapping[str, Command], warn: Warn) -> Tool:
    async def run(call: LoadSkill, context: Context) -> Observed:
        if skill := skills.get(call.name.strip(" /").lower()):
            text = commands.with_shell_lines_noted(skill.text, skill, warn)
            return Observed(text, keep=True, is_instructions=True)
        raise Refusal(f"There is no such skill. The skills are: {', '.join(skills)}.")

    description = "Load a skill's instructions, by its name."
    return typed_tool(NAME, description, "reading", LoadSkill, run)


def _parse(path: Path, text: str, project: Path) -> Command:
    front, body = front_matter.split(text)
    if not front and body.startswith("---"):
        raise SkeinError(f"{path} needs a line of --- at the end of its front matter.")
    if not (description := commands.description_of(front, body)):
        raise SkeinError(f"{path} has neither text nor a description.")
    description = f"{description} {front_matter.field(front, 'when_to_use')}"
    name = name_for(front_matter.field(front, "name") or path.parent.name)
    path = path.parent.resolve() / path.name
    body = commands.with_folders(body, path, project)
    text = f"This is {path}. Its paths start from that folder.\n\n{body}"
    return Command(name, one_line(description, MAX_DESCRIPTION), path, text, front, is_skill=True)
