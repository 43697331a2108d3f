"""Skills: folders with a SKILL.md, which the model knows by description until it asks for one."""

import functools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_core.clips import one_line
from skein_core.events import Observed
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import instructions
from skein_runtime.extensions.instructions import MAX_TEXT, Warn, entries
from skein_runtime.tools.tool import Context, Refusal, Tool, typed_tool

PLACES = (".agents/skills", ".claude/skills")
MAX_FILE = 200_000  # characters
MAX_DESCRIPTION = 1024
MAX_DEPTH = 4  # folders from one of `PLACES` down to a skill, its own included
MAX_ENTRIES = 5000  # looked at in one place, since a link there may lead to a huge tree
HEADING = "Skills. Where one suits the work and you have the `skill` tool, load it first:"
_LAYOUT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


@frozen
class Skill:
    name: str
    description: str
    folder: Path
    text: str
    for_model: bool  # otherwise only the user calls it


@frozen
class LoadSkill:
    name: str


def find(root: Path, warn: Warn) -> dict[str, Skill]:
    """Of two with one name, the nearer to the workspace wins."""
    folders = instructions.project_folders(root)
    bases = dict.fromkeys(reversed(folders), folders[0]) | {instructions.home(): None}
    found: dict[str, Skill] = {}
    for base, repository in bases.items():
        for place in PLACES:
            here: dict[str, Skill] = {}
            for path in _skill_files(base / place, warn):
                try:
                    skill = _parse(path, instructions.read_unasked(path, MAX_FILE, repository))
                except SkeinError as error:
                    warn(f"Skipped: {error}")
                    continue
                if (first := here.setdefault(skill.name, skill)).folder != skill.folder:
                    warn(f"Skipped: {path} is named {skill.name}, like the one in {first.folder}.")
            found = here | found
    return dict(sorted(found.items()))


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


def with_listing(text: str, skills: Iterable[Skill], warn: Warn) -> str:
    """The instructions in `text`, followed by a line for each skill."""
    heading = f"\n\n{HEADING}"
    for skill in skills:
        longer = f"{text}{heading}\n- {skill.name}: {skill.description}".lstrip()
        if len(longer) <= MAX_TEXT:
            text, heading = longer, ""
        else:
            warn(f"/{skill.name} is not listed for the model: {MAX_TEXT:,} characters are used up.")
    return text


def tool(skills: Mapping[str, Skill]) -> Tool:
    async def run(call: LoadSkill, context: Context) -> Observed:
        if skill := skills.get(call.name.strip(" /").lower()):
            return Observed(skill.text, keep=True)
        raise Refusal(f"There is no such skill. The skills are: {', '.join(skills)}.")

    description = "Load a skill's instructions, by its name."
    return typed_tool("skill", description, "reading", LoadSkill, run)


def _parse(path: Path, text: str) -> Skill:
    if not (parts := _LAYOUT.match(text)):
        raise SkeinError(f"{path} must start with front matter between two lines of ---.")
    front, folder = parts[1], path.parent.resolve()
    name = re.sub(r"[^\w:-]+", "-", _field(front, "name") or path.parent.name).lower()[:64]
    if not (description := one_line(_field(front, "description"), MAX_DESCRIPTION)):
        raise SkeinError(f"{path} needs a line `description: …` in its front matter.")
    text = f"This is {folder / path.name}. Its paths start from that folder.\n\n{parts[2].strip()}"
    for_model = _field(front, "disable-model-invocation").lower() not in ("true", "yes")
    return Skill(name, description, folder, text, for_model)


@functools.lru_cache(maxsize=4096)  # frontends ask for the skills as the user types
def _field(front: str, key: str) -> str:
    """Each field is read alone, and as plain text where it is no YAML: real ones often are not."""
    import yaml

    if not (field := re.search(rf"(?im)^{key}[ \t]*:(.*(\n([ \t].*|$))*)", front)):
        return ""
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        if isinstance(value := yaml.load(f"key: {field[1]}", yaml.BaseLoader)["key"], str):
            return value.strip()
    return field[1].strip()
