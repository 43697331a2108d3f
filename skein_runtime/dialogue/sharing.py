"""/copy and /export."""

import os
import re
from itertools import count
from pathlib import Path

from skein_core import events as e
from skein_core.analysis.session import Session
from skein_core.analysis.text import counted
from skein_core.clips import one_line
from skein_core.headlines import CUT_SHORT
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.shell.output import plain

SUFFIXES = {"markdown": ".md", "html": ".html", "atif": ".json"}


async def copy(dialogue: Dialogue, argument: str) -> Response:
    if not re.fullmatch("|[1-9][0-9]{0,8}", argument):
        raise SkeinError("/copy copies the last answer, and /copy 2 the one before it.")
    if not dialogue.copy:
        raise SkeinError("/copy needs a terminal.")
    ends = (record for record in dialogue.agent.records if isinstance(record, e.UnitEnded))
    answers = [end.report for end in ends if end.outcome not in CUT_SHORT and end.report.strip()]
    if (back := int(argument or 1)) > len(answers):
        raise SkeinError(f"This session has {counted(len(answers), 'answer')} to copy.")
    dialogue.copy(text := plain(answers[-back]).strip("\n"))
    size = counted(len(text), "character")
    return Response(f"Sent {size} to the terminal's clipboard: {one_line(text, 60)}")


async def export(dialogue: Dialogue, argument: str) -> Response:
    agent, kinds = dialogue.agent, {suffix: kind for kind, suffix in SUFFIXES.items()}
    if not dialogue.document:
        raise SkeinError("Here, `skein export` writes the session to a file.")
    if not any(isinstance(record, e.UserSaid) for record in agent.records):
        raise SkeinError("Nothing has been said in this session, so there is nothing to export.")
    if suffix := SUFFIXES.get(argument.lower() or "markdown"):
        path = _free_name(agent.root, f"skein-{agent.session}", suffix)
    else:
        path = agent.root / os.path.expanduser(argument.removeprefix("@").strip("\"'"))
    if not (kind := kinds.get(path.suffix.lower())):
        raise SkeinError(
            f"Name a file that ends in {', '.join(kinds)}, or a format: {', '.join(SUFFIXES)}."
        )
    if os.path.lexists(path):
        raise SkeinError(f"{path} exists already. Name another file.")
    content = dialogue.document(kind, Session(agent.records))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content.encode())
    except OSError as error:
        raise SkeinError(f"Cannot write {path}: {error.strerror}.") from None
    return Response(f"Wrote {path}")


def _free_name(folder: Path, stem: str, suffix: str) -> Path:
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))
