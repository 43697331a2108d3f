"""How a path is written in a message: `@a.py`, `@"a b.py"`, `@src/` or `@a.py:56-103`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from attrs import frozen

MAX_PATH = 4096  # characters; a longer word is no path
# Editors write a range as #56-103, #L56-L103, #L56:103 or #L56C2-L103C9. Compilers add a column.
LINES = r"(?:[:#]L?(\d{1,9})(?:C\d{1,9})?(?:([-:])L?(\d{1,9})(?:C\d{1,9})?)?)"
_MENTION = re.compile(
    rf"""(?<![^\s(])@(?:(?:"([^"\n]+)"|'([^'\n]+)')({LINES})?|(?P<bare>(?:\\[^\r\n]|\S)+))"""
)
_PUNCTUATION = r"""(?:['’]s|[.,;:!?)\]'"`。，；：！？）])\Z"""
_PACKAGE = re.compile(r"(?P<name>(?P<scope>\w[\w.-]*)/[\w*][\w.*-]*)(?P<version>@\S+)?(/[\w./-]+)?")
_EXTENSION = r"\.\w*[A-Za-z]\w*\Z"
_DECORATED = re.compile(r"[ \t]*\r?\n\s*(?:def|async|class|export|public|private)\b")


@frozen
class Mention:
    name: str
    first: int | None = None  # the lines that are wanted, counted from 1
    last: int | None = None

    def path(self, root: Path) -> Path:
        return root / os.path.expanduser(self.name)


def written(name: str) -> str:
    """The mention that stands for this path."""
    if not re.search(r"""[\s\\]|\A['"]""", name):
        return f"@{name}"
    if quote := next((mark for mark in "\"'" if mark not in name), None):
        return f"@{quote}{name}{quote}"
    return "@" + re.sub(r"""[\s\\'"]""", r"\\\g<0>", name)


def without_scheme(name: str) -> str:
    """The path in a file:// address, as file managers give it. Any other name stays."""
    found = re.fullmatch(r"(?i)file://(?:localhost)?(/.*)", name)
    return unquote(found[1], errors="surrogateescape") if found else name


def lines(suffix: str) -> tuple[int, int] | None:
    """The first and last line that a suffix such as `#L56:103` names."""
    if not (found := re.fullmatch(LINES, suffix)):
        return None
    first, last = int(found[1]), int(found[3] or found[1])
    is_column = found[2] == ":" and (suffix.startswith(":") or last < first)
    return first, first if is_column else last


def mentions(text: str, root: Path) -> list[Mention]:
    """Those that name something, or were meant to. `@someone` and `@decorator` are just words."""
    found, fences, counted = [], 0, 0
    for match in _MENTION.finditer(text):
        fences, counted = fences + text.count("```", counted, match.start()), match.start()
        if len(match[0]) > MAX_PATH:
            continue
        word = match["bare"] or f"{match[1] or match[2]}{match[3] or ''}"
        readings = list(_readings(word, bare=bool(match["bare"])))
        real = next((each for each in readings if os.path.lexists(each.path(root))), None)
        if real:
            found.append(real)
        elif readings and not (fences % 2 or _DECORATED.match(text, match.end())):
            meant = readings[-1]
            if not match["bare"] or (_looks_like_a_path(meant) and not _is_package(meant, root)):
                found.append(meant)
    return list(dict.fromkeys(found))


def _readings(word: str, bare: bool) -> Iterator[Mention]:
    """From the word as it stands to the word without a range and the sentence's punctuation."""
    for _ in range(8):
        spellings = (word, re.sub(r"\\(.)", r"\1", word)) if bare else (word,)
        for name in map(without_scheme, spellings):
            if not bare or name.strip("./~@") or name in ("./", "../", "~/"):
                yield Mention(name)
            if (ranged := re.fullmatch(f"(.+?)({LINES})", name)) and (span := lines(ranged[2])):
                yield Mention(ranged[1], *span)
        word, shortened = re.subn(_PUNCTUATION, "", word)
        if not (bare and shortened):
            return


def _is_package(mention: Mention, root: Path) -> bool:
    """As in `@types/node`. A file's extension, or a folder of the scope's name, makes it a path."""
    if mention.first is not None or not (found := _PACKAGE.fullmatch(mention.name)):
        return False
    has_extension = re.search(_EXTENSION, mention.name)
    if os.path.isdir(root / "node_modules" / f"@{found['name']}"):
        return True
    if os.path.lexists(root / found["scope"]):
        return bool(found["version"]) and not has_extension  # unlike img/logo@2x.png
    return bool(found["version"]) or not has_extension


def _looks_like_a_path(mention: Mention) -> bool:
    is_call = re.match(r"[\w.]+\(", mention.name)  # as in @app.route("/")
    has_marks = re.search(rf"/\S|\w/|{_EXTENSION}", mention.name)
    return not is_call and bool(has_marks or mention.first is not None)
