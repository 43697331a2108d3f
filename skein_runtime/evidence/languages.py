"""The language of a file, by Pygments' name for it."""

from functools import cache
from pathlib import PurePosixPath

from pygments.lexers import get_all_lexers


def language_of(file: str) -> str | None:
    path = PurePosixPath(file)
    return _languages().get(path.name) or _languages().get(f"*{path.suffix.lower()}")


@cache
def _languages() -> dict[str, str]:
    """By file name or `*.suffix`. Pygments' own search imports every installed plug-in first."""
    found = {"*.mts": "typescript", "*.cts": "typescript"}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            if pattern not in found or pattern.removeprefix("*.") in aliases:
                found[pattern] = aliases[0]
    return found
