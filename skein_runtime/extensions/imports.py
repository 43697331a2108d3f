"""`@path` in a file of instructions, which brings in another file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# A block of code in Markdown. It needs the flags MULTILINE and DOTALL.
FENCED = r"^[ \t]*(?P<fence>`{3,}(?![^\n]*`)|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z)"
# Code and comments match first, so that an @ in them is passed over.
_TOKEN = re.compile(
    rf"(?ms){FENCED}"
    r"|``[^\n]*?``|`[^`\n]*`|<!--.*?(?:-->|\Z)"
    r"""|(?<![^\s(*])@(?:"(?P<quoted>[^"\n\0]+)"|(?P<bare>(?:\\ |[^\s\0])+))"""
)
_MEANT_AS_FILE = re.compile(r"(?i)\A(\.{0,2}|~)/.*[^/]\Z|\.(mdc?|txt|rst)\Z")


def named_in(text: str, folder: Path) -> Iterator[Path]:
    """Files that exist, or were meant to. `@someone` and `@types/node` are just words."""
    for token in _TOKEN.finditer(text) if "@" in text else ():
        if not (word := token["quoted"] or token["bare"]):
            continue
        word = word.replace("\\ ", " ")
        name = word.partition("#")[0].rstrip(".,;:!?)*'\"")
        paths = [folder / os.path.expanduser(each) for each in (word, name)]
        if existing := next(filter(os.path.lexists, paths), None):
            yield from [existing] * (not os.path.isdir(existing))
        elif _MEANT_AS_FILE.search(name):
            yield paths[-1]
