"""Skills: folders with a SKILL.md, which the model knows by description until it asks for one."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attrs import frozen

from skein_core.clips import one_line
from skein_core.events import Observed
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import front_matter, instructions
from skein_runtime.extensions.commands import Command, name_for, with_shell_lines_noted
from skein_runtime.extensions.instructions import MAX_TEXT, Reader, Warn, entries
from skein_runtime.tools.tool import Context, Refusal, Tool, typed_tool

NAME = "skill"  # of the tool
PLACES = (".agents/skills", ".claude/skills")
MAX_FILE = 200_000  # characters
MAX_DESCRIPTION = 1024
MAX_DEPTH = 4  # folders from one of `PLACES` down to a skill, its own included
MAX_ENTRIES = 5000  # looked at in one place, since a link there may lead to a huge tree
HEADING = "Skills. Where one suits the work and you have the `skill` tool, load it first:"


@frozen
class LoadSkill:
    name: str


def find(root: Path, reader: Reader) -> dict[str, Command]:
    """Of two with one name, the nearer to the workspace wins."""
    found: dict[str, Command] = {}
    for place, repository in instructions.places(root, PLACES):
        here: dict[str, Command] = {}
        for path in _skill_files(place, reader.warn):
            try:
                skill = _parse(path, reader.read(path, MAX_FILE, repository))
            except SkeinError as error:
                reader.warn(f"Skipped: {error}")
                continue
            if (first := here.setdefault(skill.name, skill).path.parent) != skill.path.parent:
                reader.warn(f"Skipped: {path} is named {skill.name}, like the one in {first}.")
        found = here | found
    return dict(sorted(found.items()))


def is_for_model(skill: Command) -> bool:
    """Otherwise only the user calls it."""
    hidden = front_matter.field(skill.front, "disable-model-invocation")
    return hidden.lower() not in ("true", "yes")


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


def with_listing(text: str, skills: Iterable[Command], warn: Warn) -> str:
    """The instructions in `text`, followed by a line for each skill."""
    heading = f"\n\n{HEADING}"
    for skill in skills:
        longer = f"{text}{heading}\n- {skill.name}: {skill.description}".lstrip()
        if len(longer) <= MAX_TEXT:
            text, heading = longer, ""
        else:
            warn(f"/{skill.name} is not listed for the model: {MAX_TEXT:,} characters are used up.")
    return text


def tool(skills: Mapping[str, Command], warn: Warn) -> Tool:
    async def run(call: LoadSkill, context: Context) -> Observed:
        if skill := skills.get(call.name.strip(" /").lower()):
            return Observed(with_shell_lines_noted(skill.text, skill, warn), keep=True)
        raise Refusal(f"There is no such skill. The skills are: {', '.join(skills)}.")

    description = "Load a skill's instructions, by its name."
    return typed_tool(NAME, description, "reading", LoadSkill, run)


def _parse(path: Path, text: str) -> Command:
    front, body = front_matter.split(text)
    if front is None:
        raise SkeinError(f"{path} must start with front matter between two lines of ---.")
    name = name_for(front_matter.field(front, "name") or path.parent.name)
    if not (description := one_line(front_matter.field(front, "description"), MAX_DESCRIPTION)):
        raise SkeinError(f"{path} needs a line `description: …` in its front matter.")
    path = path.parent.resolve() / path.name
    body = body.replace("${CLAUDE_SKILL_DIR}", str(path.parent))
    text = f"This is {path}. Its paths start from that folder.\n\n{body}"
    return Command(name, description, path, text, front, is_skill=True)
