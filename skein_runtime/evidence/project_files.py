"""What a project's manifests and CI files say, and where its tools are. Nothing is run."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from attrs import frozen

MAX_FILE = 2_000_000  # characters; the rest is not looked at
CI_FILES = (
    *(".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml"),
    *("azure-pipelines.yml", "bitbucket-pipelines.yml"),
)
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
_PYTHON_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}


@frozen
class Program:
    command: str
    is_installed: bool


@frozen
class ProjectFiles:
    folder: Path

    def names(self, *globs: str) -> list[str]:
        paths = (path for glob in globs for path in sorted(self.folder.glob(glob)))
        return [str(path.relative_to(self.folder)) for path in paths if os.path.isfile(path)]

    def read(self, name: str) -> str:
        with suppress(OSError, ValueError):
            if os.path.isfile(self.folder / name):
                with (self.folder / name).open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_FILE)
        return ""

    def text(self, name: str) -> str:
        """Without comments, which speak of tools that are no longer used."""
        return re.sub(r"(?m)(^|[ \t])#.*", "", self.read(name))

    def first_with(self, pattern: str, *globs: str) -> str | None:
        return next((n for n in self.names(*globs) if re.search(pattern, self.text(n), re.M)), None)

    def scripts(self) -> dict[str, str]:
        """Those of package.json."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if self.names("package.json"):
                scripts = json.loads((self.folder / "package.json").read_bytes())["scripts"]
                return {name: str(script) for name, script in scripts.items()}
        return {}

    @property
    def venv(self) -> str | None:
        found = self.names(".venv/bin/python", "venv/bin/python")
        return found[0].partition("/")[0] if found else None

    @property
    def node_manager(self) -> str:
        return next((manager for lock, manager in _NODE_LOCKS.items() if self.names(lock)), "npm")

    @property
    def python(self) -> str:
        if self.venv:
            return f"{self.venv}/bin/python"
        managers = (name for lock, name in _PYTHON_LOCKS.items() if self.names(lock))
        return next((f"{name} run python" for name in managers if shutil.which(name)), "python3")

    def python_tool(self, name: str) -> Program:
        """The project's own version comes first, since another may format differently."""
        in_venv = f"{self.venv}/bin/{name}"
        if self.venv and self.names(in_venv):
            return Program(in_venv, True)
        for lock, manager in _PYTHON_LOCKS.items():
            if shutil.which(manager) and self.first_with(f'^name = "{name}"', lock):
                return Program(f"{manager} run {'-q ' * (manager == 'uv')}{name}", True)
        found = self.system_tool(name)
        return Program(in_venv, False) if self.venv and not found.is_installed else found

    def node_tool(self, name: str) -> Program:
        """Never by npx, which downloads what it does not find."""
        if self.names(".pnp.cjs"):
            return Program(f"yarn run {name}", bool(shutil.which("yarn")))
        for depth, folder in enumerate((self.folder, *self.folder.parents)):
            if os.path.isfile(folder / "node_modules/.bin" / name):
                return Program(f"{'../' * depth}node_modules/.bin/{name}", True)
            if os.path.lexists(folder / ".git"):
                break
        return Program(f"node_modules/.bin/{name}", False)

    def system_tool(self, name: str) -> Program:
        return Program(name, bool(shutil.which(name)))
