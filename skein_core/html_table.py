"""A table of text as HTML, for notebooks."""

from collections.abc import Iterable
from html import escape


def table(caption: str, head: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [_row("th", head), *(_row("td", row) for row in rows)]
    # The classes keep a notebook from reading text between two dollar signs as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{escape(caption)}</caption>{''.join(lines)}</table>"


def _row(tag: str, cells: Iterable[object]) -> str:
    style = "text-align:left;vertical-align:top;white-space:pre-wrap"
    inner = "".join(f'<{tag} style="{style}">{escape(str(cell))}</{tag}>' for cell in cells)
    return inner and f"<tr>{inner}</tr>"
