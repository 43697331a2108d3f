"""What tests, builds and package managers leave in a workspace, told by its path."""

import re

from skein_runtime.history.paths import lineage, parent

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


def is_cache(name: str, folder: str) -> bool:
    """Whether nothing that happens to this entry of a folder is worth telling."""
    return bool(_CACHE.fullmatch(name)) or (name in _OUTPUT and not is_installed(folder))


def is_in_a_cache(path: str) -> bool:
    parts = lineage(path.rstrip("/"))
    return any(is_cache(each.rpartition("/")[2], parent(each)) for each in parts)


def is_installed(path: str) -> bool:
    """Whether a package manager put it there, and can do so again."""
    return not _INSTALLED.isdisjoint(path.split("/"))


def is_built(path: str) -> bool:
    return not is_installed(path) and any(map(_BUILT.fullmatch, path.split("/")))


def is_log(path: str) -> bool:
    return not is_installed(path) and bool(_LOG.fullmatch(path))
