"""HTML on standard input, as Markdown on standard output. Both are UTF-8.

Usage: `python fetch_markdown.py MOST_CHARACTERS PROCESSOR_SECONDS`

This is a program because a thread that is stuck in a page cannot be stopped.
"""

import re
import resource
import signal
import sys
from contextlib import suppress

from bs4 import BeautifulSoup, Tag
from lxml import etree
from markdownify import ATX, MarkdownConverter

MAX_SECONDS = 60  # for when Skein has died, and cannot end this
MAX_MEMORY = 2_000_000_000  # bytes
LEFT_OUT = "script, style, template, svg, nav, [role=navigation]"
INLINE = {"a", "b", "code", "em", "i", "kbd", "span", "strong", "sub", "sup", "var"}
ONLY_TEXT = "[The page is too large or too deeply nested for Markdown. This is its bare text.]\n"


def markdown(html: bytes) -> str:
    soup = BeautifulSoup(html, "lxml", from_encoding="utf-8")
    for element in soup.select(LEFT_OUT):
        element.extract()
    for element in soup.select('[src^="data:" i], [href^="data:" i]'):
        element.attrs = {"alt": str(element.get("alt", ""))}
    if soup.title:
        soup.title.name = "p"  # or it runs into the text after it
    converter = MarkdownConverter(
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,  # `max\_size` would be copied into code
        table_infer_header=True,
        code_language_callback=_language,
    )
    return str(converter.convert_soup(soup)).strip()


def _language(block: Tag) -> str:
    classes = [
        name for tag in (block, block.code) if tag for name in tag.get_attribute_list("class")
    ]
    found = re.search(r"\blang(?:uage)?-([\w+#-]+)", " ".join(filter(None, classes)))
    return found[1] if found else ""


class _BareText:
    """Takes a page's text from lxml's parser, which is quick at any size and depth."""

    def __init__(self) -> None:
        self._pieces = [ONLY_TEXT]
        self._in_code = False

    def start(self, tag: str, _: object) -> None:
        self._in_code = tag in ("script", "style")

    def end(self, tag: str) -> None:
        self._in_code = False
        self._pieces.append("" if tag in INLINE else "\n")

    def data(self, text: str) -> None:
        self._pieces.append("" if self._in_code else text)

    def close(self) -> str:
        return "\n".join(line for line in "".join(self._pieces).split("\n") if line.strip())


def _give_up(*_: object) -> None:
    raise TimeoutError


def main(most: str, seconds: str) -> None:
    signal.alarm(MAX_SECONDS)
    with suppress(ValueError, OSError):  # macOS sets no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    html = sys.stdin.buffer.read()
    signal.signal(signal.SIGPROF, _give_up)
    try:
        signal.setitimer(signal.ITIMER_PROF, float(seconds))
        try:
            text = markdown(html)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (TimeoutError, RecursionError, MemoryError):
        parser = etree.HTMLParser(target=_BareText(), encoding="utf-8", huge_tree=True)
        text = etree.fromstring(html, parser)
    sys.stdout.buffer.write(text[: int(most)].encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
