"""A document: the model writes one section a call, and the engine saves the file after each."""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.boundaries import close
from skein_core.rules.effects import Append, Effect
from skein_core.rules.replies import run_tool
from skein_core.state import Unit


def next_step(unit: Unit, outline: e.Outlined) -> Effect | None:
    """None where it is the model's turn: for a section, or because the file was refused."""
    if unit.document.saved_sections == len(outline.sections):
        titles = "\n".join(f"- {section.title}" for section in outline.sections)
        stop = prompts.DOCUMENT_WRITTEN.format(
            path=outline.path, title=outline.title, sections=titles
        )
        return Append(close(unit, stop))
    if unit.document.saved_sections < len(
        unit.document.sections
    ) and unit.document.save_tried_at < max(unit.turn.replied_at, unit.files.touched_at):
        parts = [f"# {outline.title}\n", *map(_markdown, outline.sections, unit.document.sections)]
        values = {"path": outline.path, "content": "".join(parts)}
        if unit.document.saved_sections:  # the user may have corrected the file since
            values["addition"] = "".join(parts[unit.document.saved_sections + 1 :])
        return run_tool(
            unit, "append" if unit.document.saved_sections else "write", values, may_edit=True
        )
    return None


def _markdown(section: e.Section, text: str) -> str:
    """Models wrap a section in a fence, and repeat its heading, though they are asked not to."""
    text = text.strip("\r\n")
    if fenced := re.fullmatch(r"(?s)(`{3,})(?:markdown|md)\n(.*)\n\1\s*", text):
        text = fenced[2]
    text = re.sub(rf"(?i)\A\s*#+ *(\d+\. *)?{re.escape(section.title)} *\n+", "", text)
    return f"\n## {section.title}\n\n{text}\n"
