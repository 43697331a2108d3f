"""What tests, builds and package managers leave in a workspace, told by its path."""

import re
from pathlib import PurePath
from typing import Literal, assert_never

from skein_core.evidence import untestable
from skein_runtime.history.paths import lineage

_CACHE = re.compile(
    r"""__pycache__ | \.(\w+_cache|[\w-]*-cache|\w*cache|hypothesis|tox|nox|gradle|turbo|vite|next
        |nuxt|svelte-kit|angular|nyc_output|ipynb_checkpoints|vite-temp|vitest|benchmarks|DS_Store
        |dart_tool|stack-work|coverage(\..*)?)
    | htmlcov | coverage\.(xml|json|out|info) | cover\.out | lcov\.info | junit.*\.xml
    | .*\.(py[co]|egg-info|tsbuildinfo|gc(da|no)|profraw|pid|sw[op])
    | .*\.(db|sqlite3?)-wal""",
    re.VERBOSE,
)
# In an installed package, these names are its source.
_OUTPUT = {"target", "coverage", "test-results", "playwright-report"}
_BUILT = re.compile(r"_?build|dist|obj|cmake-build-.*|.*\.(o|a|d|so|dylib|class|beam|hi|map)")
_LOG = re.compile(r"(.*/)?(logs?/.*|nohup\.out|.*\.log(\.\d+)?)")
_INSTALLED = {"node_modules", "site-packages", ".venv", "venv"}
# Left out of snapshots even with no .gitignore. Undo cannot restore these, so the list is short.
NEVER_SAVED = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *(".tox/", ".nox/", ".venv/", "venv/", "node_modules/", ".DS_Store"),
)

Kind = Literal["installed", "cache", "in_a_cache", "built", "log", "test_output", "never_saved"]


def is_by_product(path: str, *kinds: Kind) -> bool:
    """Whether the path is of any of these kinds. Callers differ in which they can ignore."""
    return any(_is_of_kind(path, kind) for kind in kinds)


def _is_of_kind(path: str, kind: Kind) -> bool:
    is_installed = not _INSTALLED.isdisjoint(path.split("/"))
    match kind:
        case "installed":  # a package manager put it there, and can do so again
            return is_installed
        case "cache":  # by its own name, whatever folder holds it
            name = path.rstrip("/").rpartition("/")[2]
            return bool(_CACHE.fullmatch(name)) or (name in _OUTPUT and not is_installed)
        case "in_a_cache":
            return any(_is_of_kind(each, "cache") for each in lineage(path.rstrip("/")))
        case "built":
            return not is_installed and any(map(_BUILT.fullmatch, path.split("/")))
        case "log":
            return not is_installed and bool(_LOG.fullmatch(path))
        case "test_output":  # the core's rules need this kind too
            return untestable.is_by_product(path)
        case "never_saved":  # by its own name
            return any(map(PurePath(path).match, NEVER_SAVED))
        case _:
            assert_never(kind)
