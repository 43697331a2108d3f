"""Whether a file still parses, so that the model hears of a syntax error at once."""

import ast
import json
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

MAX_PARSED_BYTES = 1_000_000  # a parser cannot be interrupted

_PARSERS: dict[str, tuple[str, Callable[[bytes], object]]] = {
    ".py": (f"Python 3.{sys.version_info.minor}", ast.parse),
    ".json": ("JSON", json.loads),
    ".ipynb": ("JSON, as a notebook has to be", json.loads),
    ".toml": ("TOML", lambda content: import_module("tomllib").loads(content.decode("utf-8-sig"))),
}


def fault(path: Path, content: bytes) -> str | None:
    if path.suffix.lower() not in _PARSERS or len(content) > MAX_PARSED_BYTES:
        return None
    kind, parse = _PARSERS[path.suffix.lower()]
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(content)
    except SyntaxError as error:
        return f"not valid {kind}: {error.msg} (line {error.lineno or 1})"
    except ValueError as error:
        return f"not valid {kind}: {error}"
    except (RecursionError, MemoryError):
        return f"nested too deeply to parse as {kind}"
    return None
