"""Markdown that hides nothing: HTML is shown as text, and a link as its address."""

import re
from typing import ClassVar

from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from skein_tui.markdown_rules import parser

_PARSER = parser()


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.stylize("bold not dim default")
        yield self.text


class _Code(CodeBlock):
    caption = ""  # what follows the opening fence, if that is more than a language

    @classmethod
    def create(cls, markdown: Markdown, token: Token) -> "_Code":
        info = token.info.strip()
        block = cls(info.partition(" ")[0] or "text", markdown.code_theme)
        block.caption = "" if re.fullmatch(r"[\w+#-]*", info) else info
        return block

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.caption:
            yield Text(self.caption, "dim")
        yield Syntax(self.text.plain.rstrip(), self.lexer_name, theme="ansi_light", word_wrap=True)


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class Prose(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
