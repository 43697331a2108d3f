"""A rule is TOOL:GLOB. It allows or denies the calls of a tool whose subject fits the glob."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from skein_runtime.errors import SkeinError


def parse_rule(rule: str, place: str = "") -> tuple[str, str]:
    tools, _, pattern = (part.strip(" \t\r\n") for part in rule.partition(":"))
    if len(tools.split()) != 1 or not pattern:
        raise SkeinError(f"The rule {rule!r}{place} is not TOOL:GLOB, such as 'bash:git log*'.")
    if tools.lower() != "fetch":
        return tools.lower(), pattern
    if re.search(r"/|\A[^:]+:[\d*]+\Z", pattern):
        raise SkeinError(
            f"The rule {rule!r}{place} has to name a host alone, with no port or path."
        )
    return "fetch", pattern.lower()


def seen_from(folders: tuple[str, ...], glob: str) -> Iterator[str]:
    """A glob of .gitignore's kind, as it reads from a folder further down."""
    first, _, rest = glob.lstrip("/").partition("/")
    if not folders:
        yield glob
    elif glob.startswith("!"):
        yield from (f"!{form}" for form in seen_from(folders, glob[1:]))
    elif "/" not in glob.rstrip("/"):  # it holds at any depth
        yield "*" if any(fnmatchcase(name, first) for name in folders) else glob
    elif first == "**":
        yield glob
        for depth in range(len(folders)):
            yield from seen_from(folders[depth:], f"/{rest}")
    elif fnmatchcase(folders[0], first):
        yield from seen_from(folders[1:], f"/{rest}") if rest else ["*"]
