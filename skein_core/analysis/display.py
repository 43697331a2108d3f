"""Values as people read them: text for a terminal, and HTML for a notebook."""

from collections.abc import Iterable
from html import escape

from skein_core.tape.messages import Message, Tape


def message_text(message: Message) -> str:
    parts = [message.text] if message.text else []
    parts += [f"→ {call.name} {call.arguments}" for call in message.calls]
    parts += [f"[image: {image.name}]" for image in message.images]
    if message.reasoning:
        parts.append(f"[reasoning: {', '.join(message.reasoning)}]")
    return "\n".join(parts)


def tape_html(tape: Tape) -> str:
    blocks = (
        f"<details><summary>{block.kind}: {block.size:,} characters</summary>"
        f"{table('', (), ((m.role, message_text(m)) for m in block.messages))}</details>"
        for block in tape.blocks
    )
    tools = escape(", ".join(tool.name for tool in tape.tools))
    return f"<div><b>Tape of {tape.size:,} characters</b>{''.join(blocks)}Tools: {tools}</div>"


def table(caption: str, head: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [_row("th", head), *(_row("td", row) for row in rows)]
    # The classes keep a notebook from reading text between two dollar signs as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{escape(caption)}</caption>{''.join(lines)}</table>"


def _row(tag: str, cells: Iterable[object]) -> str:
    style = "text-align:left;vertical-align:top;white-space:pre-wrap"
    inner = "".join(f'<{tag} style="{style}">{escape(str(cell))}</{tag}>' for cell in cells)
    return inner and f"<tr>{inner}</tr>"
