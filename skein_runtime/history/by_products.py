"""Telling an ignored file that a command set out to change from what tests and builds leave."""

import re
from fnmatch import fnmatchcase
from typing import Literal

from attrs import frozen

How = Literal["added", "edited", "deleted"]

MAX_MATCHED = 300  # characters of a command: the patterns are slow on a long line of data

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

_TESTS_OR_BUILDS = re.compile(
    r"""((uv|poetry|pdm|pipenv|hatch)\ run\ (-\S+\ )* | (bundle|pnpm|npm)\ exec\ |npx\ |bunx\ )?
    (\S*/)?
    ( (python[\d.]*\ -m\ )?
      ( pytest|unittest|doctest|tox|nox|coverage|mypy|pyright|ruff|flake8|pylint|build|compileall
      | jest|vitest|mocha|ava|tsc|eslint|webpack|vite|esbuild|rollup|playwright|rspec|phpunit|bats
      | make|cmake|ctest|ninja|meson|mvnw?|gradlew?|gcc|g\+\+|cc|clang|clang\+\+|javac|rustc )
    | node\ --test
    | (npm|pnpm|yarn|bun|deno|cargo|go|dotnet|mix|swift|zig|rails|rake|bazel|dart|flutter|just
      |next|python[\d.]*\ (manage|setup)\.py)(\ run|\ -\S+)*
      \ (tests?|nextest|build|check|lint|typecheck|vet|clippy|bench)[\w:.-]*
    | ((ba)?sh\ |python[\d.]*\ |node\ )?(\S*/)?((run[_-]?)?tests?[_.-][\w.-]+|(build|check)\.\w+)
    )(?=\ |$)""",
    re.VERBOSE,
)
_PREFIX = re.compile(r"[({\s]*(\w+=\S*\s+|(env|time|nice|exec)\s+|timeout\s+\S+\s+)*")
_LOOKS = re.compile(r"(cd|ls|cat|head|tail|grep|rg|wc|echo|source|\.|export|set|true|git)\b[^>]*")
_WRITES = re.compile(r"\b(sed|perl|patch|tee|cp|mv|ln|touch|truncate)\b|>")


def is_cache(name: str, folder: str) -> bool:
    """Whether nothing that happens to this entry of a folder is worth telling."""
    return bool(_CACHE.fullmatch(name)) or (name in _OUTPUT and not is_installed(folder))


def is_installed(path: str) -> bool:
    """Whether a package manager put it there, and can do so again."""
    return not _INSTALLED.isdisjoint(path.split("/"))


def is_built(path: str) -> bool:
    return not is_installed(path) and any(map(_BUILT.fullmatch, path.split("/")))


@frozen
class CommandLine:
    """A rough reading of a line, which is enough to choose what to tell."""

    builds: bool  # a part of it runs tests or a build
    acts: bool  # another part may change files
    written: frozenset[str]  # the last parts of the paths that it seems to write to

    @classmethod
    def read(cls, line: str) -> "CommandLine":
        parts = re.split(r"[;&|\n]", re.sub(r"\d?>&\d|\d?>\s*/dev/null", "", line))
        parts = [part for each in parts if (part := _PREFIX.sub("", each, count=1).rstrip(" )}"))]
        others = [part for part in parts if not _TESTS_OR_BUILDS.match(part[:MAX_MATCHED])]
        acting = [part for part in others if not _LOOKS.fullmatch(part)]
        # The `;` or `|` in a script of sed cuts its part short, so the rest counts as well.
        writing = " ".join(acting) if any(map(_WRITES.search, acting)) else ""
        names = (word.rstrip("/").rpartition("/")[2] for word in re.split(r"[\s'\"<>]+", writing))
        return cls(len(others) < len(parts), bool(acting), frozenset(names) - {"", "*"})

    def means(self, path: str, how: How) -> bool:
        """Whether this change to an ignored file is more than a by-product."""
        if is_built(path):
            return how == "edited" and self._writes_to(path)
        if _LOG.fullmatch(path) and not is_installed(path):
            return how == "deleted"
        if not self.builds:
            return True
        if is_installed(path):
            return self.acts
        return how == "deleted" or self._writes_to(path)

    def _writes_to(self, path: str) -> bool:
        name = path.rstrip("/").rpartition("/")[2]
        return name in self.written or any(fnmatchcase(name, w) for w in self.written if "*" in w)
