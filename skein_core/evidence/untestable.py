"""The changed files that call for no test: prose, settings, and what a test run leaves behind."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from skein_core.evidence.conventions import role_of

_PROSE_SUFFIXES = {".md", ".markdown", ".rst", ".txt", ".adoc", ".asciidoc", ".org", ".rdoc"}
_PROSE_NAMES = {"readme", "license", "licence", "notice", "authors", "changelog", "changes", "news"}
_BY_PRODUCT = re.compile(
    r"(^|/)(\.coverage(\.[^/]+)?|coverage\.(xml|out)|junit[^/]*\.xml|[^/]+\.log)$"
    r"|(^|/)(htmlcov|\.nyc_output|\.hypothesis)/"
)
_CODE_AS_TXT = ("requirements", "constraints", "cmakelists")
_SETTINGS_SUFFIXES = {".json", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".lock", ".svg", ".css"}
_ONLY_TYPES = (".pyi", ".d.ts", ".d.mts", ".d.cts")


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def is_only_prose(paths: Iterable[str]) -> bool:
    files = [path for path in paths if not path.endswith("/")]
    return bool(files) and all(_is_prose(path) and role_of(path) == "code" for path in files)


def has_something_to_test(paths: Iterable[str]) -> bool:
    """Whether there is more than prose, settings, pictures and declarations of types."""
    names = (PurePosixPath(path.lower()) for path in paths if not path.endswith("/"))
    return not all(
        _is_prose(str(name))
        or name.suffix in _SETTINGS_SUFFIXES
        or name.name.startswith(".")
        or name.name.endswith(_ONLY_TYPES)
        for name in names
    )


def _is_prose(path: str) -> bool:
    name = PurePosixPath(path.lower())
    if name.suffix == ".txt" and (
        name.name.startswith(_CODE_AS_TXT) or name.parent.name in _CODE_AS_TXT
    ):
        return False
    return name.suffix in _PROSE_SUFFIXES or name.name in _PROSE_NAMES
