"""The fields between two lines of --- at the start of a skill, a custom command or a rule."""

import functools
import re
from contextlib import suppress

from skein_runtime.shell.output import plain

_LAYOUT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# A comment, or an item of a list. A comma between braces belongs to a glob.
_ITEM = re.compile(
    r"""#.*|-\s|\s|"([^"\n]*)"|'([^'\n]*)'"""
    r"|((?:\{[^{}\n]*\}|[^,\s]| +(?=[^#\s]))+)"
)


def split(text: str) -> tuple[str, str]:
    """The front matter, which may be empty, and the body."""
    parts = _LAYOUT.match(text)
    return (parts[1], parts[2].strip()) if parts else ("", text.strip())


@functools.lru_cache(maxsize=4096)  # frontends ask for the commands as the user types
def field(front: str, key: str) -> str:
    """Each field is read alone, and as plain text where it is no YAML: real ones often are not."""
    if not (found := re.search(rf"(?im)^{key}[ \t]*:(.*(\n([ \t#\]].*|- .*|$))*)", front)):
        return ""
    import yaml

    with suppress(yaml.YAMLError, RecursionError, ValueError):
        if isinstance(value := yaml.load(f"key: {found[1]}", yaml.BaseLoader)["key"], str):
            return plain(value).strip()
    return plain(found[1]).strip()


def items(front: str, key: str) -> list[str]:
    """A list in YAML or with commas. Globs often lack the quotes that YAML asks for."""
    text = re.sub(r"(?s)\A\[(.*)\]\s*(#[^\n]*)?\Z", r"\1", field(front, key))
    return [item for groups in _ITEM.findall(text) if (item := "".join(groups).strip())]
