"""The fields between two lines of --- at the start of a skill or a custom command."""

import functools
import re
from contextlib import suppress

from skein_runtime.shell.output import plain

_LAYOUT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def split(text: str) -> tuple[str | None, str]:
    """The front matter, if there is any, and the body."""
    parts = _LAYOUT.match(text)
    return (parts[1], parts[2].strip()) if parts else (None, text.strip())


@functools.lru_cache(maxsize=4096)  # frontends ask for the commands as the user types
def field(front: str, key: str) -> str:
    """Each field is read alone, and as plain text where it is no YAML: real ones often are not."""
    if not (found := re.search(rf"(?im)^{key}[ \t]*:(.*(\n([ \t].*|$))*)", front)):
        return ""
    import yaml

    with suppress(yaml.YAMLError, RecursionError, ValueError):
        if isinstance(value := yaml.load(f"key: {found[1]}", yaml.BaseLoader)["key"], str):
            return plain(value).strip()
    return plain(found[1]).strip()
