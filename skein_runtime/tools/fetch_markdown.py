"""HTML on standard input, as Markdown on standard output. Both are UTF-8.

Usage: `python fetch_markdown.py MOST_CHARACTERS`

This is a program because a thread that is stuck in a page cannot be stopped.
"""

import re
import resource
import signal
import sys
from contextlib import suppress

from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter

MAX_SECONDS = 60  # for when Skein has died, and cannot end this
MAX_MEMORY = 2_000_000_000  # bytes
LEFT_OUT = "script, style, template, svg, nav, [role=navigation]"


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
    try:
        return str(converter.convert_soup(soup)).strip()
    except RecursionError:  # elements nested hundreds deep
        return str(soup.get_text("\n", strip=True))


def _language(block: Tag) -> str:
    classes = [
        name for tag in (block, block.code) if tag for name in tag.get_attribute_list("class")
    ]
    found = re.search(r"\blang(?:uage)?-([\w+#-]+)", " ".join(filter(None, classes)))
    return found[1] if found else ""


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)
    with suppress(ValueError, OSError):  # macOS sets no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    text = markdown(sys.stdin.buffer.read())
    sys.stdout.buffer.write(text[: int(sys.argv[1])].encode(errors="replace"))
