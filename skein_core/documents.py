"""A document: the model writes one section a call, and the engine saves the file after each."""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.controls import close
from skein_core.effects import Append, Effect
from skein_core.replies import run_tool
from skein_core.state import Unit


def next_step(unit: Unit, outline: e.Outlined) -> Effect | None:
    """None where it is the model's turn: for a section, or because the file was refused."""
    if unit.saved == len(outline.sections):
        titles = "\n".join(f"- {section.title}" for section in outline.sections)
        stop = prompts.DOCUMENT_WRITTEN.format(
            path=outline.path, title=outline.title, sections=titles
        )
        return Append(close(unit, stop))
    if unit.saved < len(unit.sections) and unit.save_tried < max(unit.replied, unit.touched):
        values = {"path": outline.path, "content": _markdown(outline, unit.sections)}
        return run_tool(unit, "write", values, may_edit=True)
    return None


def _markdown(outline: e.Outlined, texts: tuple[str, ...]) -> str:
    parts = [f"# {outline.title}"]
    for section, text in zip(outline.sections, texts, strict=False):
        repeated = rf"(?i)\A\s*#+ *(\d+\. *)?{re.escape(section.title)} *(\n|\Z)"
        parts += [f"## {section.title}", re.sub(repeated, "", text).strip("\r\n")]
    return "\n\n".join(parts) + "\n"
