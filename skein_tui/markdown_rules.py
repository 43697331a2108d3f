"""A Markdown parser that leaves paths and code as they are, also where no backticks protect them.

Plain CommonMark drops characters from `__init__.py`, `src/**/*.py` and `table[key](x)`.
Where a mark could be either, it stays: a stray asterisk does less harm than a wrong name.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis, link
from markdown_it.token import Token

_ASTERISKS = re.compile(r"\*+")
_OPENS = re.compile(
    r"""(?x) (?<![A-Za-z0-9_/\\.)\]]) (?:
        \* (?: [^\W_] | [`\[] | (?<!\S\*) ["“(] )   # but not *.py, *_test.go or count(*)
      | \*{2,3} [^\s/*]
      | \*\* / [^*\n]* [^\s/*] \*\*                 # /help in bold, but not **/build/**
    )"""
)
_CLOSES = re.compile(r"(?: (?<![\s/_\\(-]) \* | (?<![\s\\]) \*{2,} ) (?![A-Za-z0-9*])", re.VERBOSE)
_INDEXED = re.compile(r"(?<=[A-Za-z0-9_/\\)\]])\[")
_CELL = re.compile(r"((?:(`+).+?\2|\\\||[^|])*)(?:\||$)")


def parser() -> MarkdownIt:
    # An entity could spell a character that `plain` has taken out.
    left_as_text = ["entity", "image", "reference", "escape", "autolink"]
    markdown = _Parser("js-default").disable(left_as_text)
    markdown.inline.ruler.at("emphasis", _emphasis)
    markdown.inline.ruler.at("link", _link)
    markdown.inline.ruler.before("emphasis", "escaped_dunder", _escaped_dunder)
    markdown.core.ruler.after("block", "whole_cells", _whole_cells)
    markdown.core.ruler.push("kept_lines", _kept_lines)
    return markdown


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """An address is shown and never followed, so it is not percent-encoded."""
        return url


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Asterisks count only at the edges of words, and underscores never."""
    source, start = state.src, state.pos
    run = _ASTERISKS.match(source, start, state.posMax)
    if not (run and emphasis.tokenize(state, silent)):
        return False
    for delimiter in state.delimiters[-len(run[0]) :]:
        delimiter.open = delimiter.open and bool(_OPENS.match(source, start))
        delimiter.close = delimiter.close and bool(_CLOSES.match(source, start))
    return True


def _link(state: StateInline, silent: bool) -> bool:
    return not _INDEXED.match(state.src, state.pos) and link(state, silent)


def _escaped_dunder(state: StateInline, silent: bool) -> bool:
    """The one escape that is neither a regular expression nor a Windows path."""
    if not state.src.startswith(r"\_\_", state.pos, state.posMax):
        return False
    state.pending += "" if silent else "__"
    state.pos += 4
    return True


def _whole_cells(state: StateCore) -> None:
    """A table splits its rows at a `|` in code too, and drops the cells that are then too many."""
    lines = state.src.split("\n")
    cells: list[Token] = []
    for token in state.tokens:
        if token.type == "tr_open":
            cells = []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and (place := cells[0].map):
            row = lines[place[0]].lstrip("> \t").rstrip().removeprefix("|")
            texts = [found[1] for found in _CELL.finditer(row) if found[0]]
            if "`" in row or len(texts) > len(cells):
                texts[len(cells) - 1 :] = ["|".join(texts[len(cells) - 1 :])]
                for cell, text in zip(cells, texts + [""] * len(cells), strict=False):
                    cell.content = text.strip().replace("\\|", "|")


def _kept_lines(state: StateCore) -> None:
    """Lines that follow each other, such as paths or commands, are not run together."""
    for token in state.tokens:
        for child in token.children or ():
            if child.type == "softbreak":
                child.type = "hardbreak"
