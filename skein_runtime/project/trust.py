"""What a repository's set-up would run, and whether the user has approved exactly that."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.config.folders import config_dir
from skein_runtime.disk import make_private_folder
from skein_runtime.permissions.policy import project_of
from skein_runtime.project.parts import Part
from skein_runtime.store.blobs import digest

_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_INSTALLED = {".venv", "node_modules"}  # their programs change with each upgrade


@frozen
class Offer:
    text: str  # what the user is shown; empty where nothing needs trust
    digest: str  # of that, and of the scripts that it names

    @classmethod
    def of(cls, parts: Sequence[Part], top: Path) -> "Offer":
        """It reads the scripts, so making it anew shows whether one has changed."""
        theirs = [part for part in parts if not part.own]
        lines = [line for part in theirs for line in _described(part, top)]
        scripts = sorted({path for part in theirs for path in _scripts(part, top)})
        if scripts:
            lines += ["These scripts, as they are now", *(f"  {_name(s, top)}" for s in scripts)]
        text = "\n".join(lines)
        return cls(text, digest(os.fsencode("\0".join([text, *map(_content, scripts)]))))

    def is_stored(self, root: Path) -> bool:
        return self._mark(root).exists()

    def store(self, root: Path) -> None:
        mark = self._mark(root)
        make_private_folder(mark.parent)
        mark.touch()

    def _mark(self, root: Path) -> Path:
        return config_dir() / "trusted" / digest(os.fsencode(f"{project_of(root)}\0{self.digest}"))


def _described(part: Part, top: Path) -> list[str]:
    rows = [("check", part.check)] if part.check else []
    rows += [("allow without asking", rule) for rule in part.allow]
    rows += [(f"after editing {' '.join(each.files)}", each.run) for each in part.after_edit]
    rows += [(f"hook {hook.event} {hook.matcher}".strip(), hook.command) for hook in part.hooks]
    lines = [f"  {_one_line(what)}: {_one_line(text)}" for what, text in rows]
    return [_name(part.path, top), *lines] if lines else []


def _name(path: Path, top: Path) -> str:
    return _one_line(os.path.relpath(path, top))


def _one_line(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)


def _scripts(part: Part, top: Path) -> Iterator[Path]:
    """Those that its hooks and formatters name, and all in the usual folder for hooks."""
    named = [*(part.base / ".claude/hooks").rglob("*")] if part.hooks else []
    for line in (*(hook.command for hook in part.hooks), *(each.run for each in part.after_edit)):
        line = re.sub(r"\$CLAUDE_PROJECT_DIR\b|\$\{CLAUDE_PROJECT_DIR[^}]*\}", ".", line)
        words = re.split(r"""[\s;&|<>()`'"]+""", line)
        with suppress(ValueError):
            words += shlex.split(line)
        named += (Path(os.path.normpath(part.base / word)) for word in words if "\0" not in word)
    for path in named:
        theirs = path.is_relative_to(top) and not _INSTALLED & {*path.relative_to(top).parts}
        if theirs and os.path.isfile(path) and _is_script(path):
            yield path


def _is_script(path: Path) -> bool:
    if path.suffix in _SCRIPTS or os.access(path, os.X_OK):
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(2) == b"#!"
    return False


def _content(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"
