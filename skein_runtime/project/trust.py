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
from skein_runtime.disk import make_private_folder, write_json
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.mcp_config import ServerFile
from skein_runtime.project.parts import Part
from skein_runtime.store.blobs import digest

_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_INSTALLED = {".venv", "node_modules"}  # their programs change with each upgrade


@frozen
class Offer:
    """The settings, or one `.mcp.json`. They are asked about together, and lapse one by one."""

    lines: tuple[tuple[str, str], ...]  # each that the user is shown, with a script's digest
    file: ServerFile | None = None  # where it is of servers

    @classmethod
    def of(cls, parts: Sequence[Part], top: Path) -> "Offer":
        """It reads the scripts, so making it anew shows whether one has changed."""
        theirs = [part for part in parts if not part.own]
        lines = [(line, "") for part in theirs for line in _described(part, top)]
        if scripts := sorted({path for part in theirs for path in _scripts(part, top)}):
            lines.append(("These scripts, as they are now", ""))
            lines += [(f"  {_name(path, top)}", _content(path)) for path in scripts]
        return cls(tuple(lines))

    @classmethod
    def of_servers(cls, file: ServerFile) -> "Offer":
        servers = (f"  {line}" for line in mcp_config.shown(file.servers).split("\n"))
        return cls(tuple((line, "") for line in (_one_line(file.name), *servers)), file)

    @property
    def digest(self) -> str:
        return digest(json.dumps(self.lines).encode())

    def shown(self, project: Path) -> str:
        """With a mark on what the user has not trusted before, if they have trusted any of it."""
        known = _read_lines(self._last_trusted(project)) or self.lines
        return "\n".join(
            line[0] + "   <- new or changed" * (line not in known) for line in self.lines
        )

    def is_stored(self, project: Path, checkout: Path) -> bool:
        """`checkout` is the top of the user's own working tree."""
        if (_folder(project) / self.digest).exists():
            return True
        if not self.file:
            return False
        # Version 0.2 kept the approval of servers elsewhere, under the folder of their file.
        folders = ((top / self.file.name).parent for top in (project, checkout))
        keys = (f"{folder}\0{mcp_config.shown(self.file.servers)}" for folder in folders)
        return any((config_dir() / "mcp-approved" / digest(os.fsencode(k))).exists() for k in keys)

    def was_ever_stored(self, project: Path) -> bool:
        """In this form or an earlier one."""
        return self._last_trusted(project).exists()

    def store(self, project: Path) -> None:
        make_private_folder(folder := _folder(project))
        write_json(self._last_trusted(project), {"lines": self.lines})
        (folder / self.digest).touch()

    def _last_trusted(self, project: Path) -> Path:
        which = f"-{digest(os.fsencode(self.file.name))}" if self.file else ""
        return _folder(project) / f"last{which}.json"


def offers(parts: Sequence[Part], files: Sequence[ServerFile], top: Path) -> list[Offer]:
    """All that needs trust."""
    found = Offer.of(parts, top), *map(Offer.of_servers, files)
    return [offer for offer in found if offer.lines]


def _folder(project: Path) -> Path:
    """`project` is as `policy.project_of` gives it, so that worktrees share their trust."""
    return config_dir() / "trusted" / digest(os.fsencode(project))


def _read_lines(path: Path) -> tuple[tuple[str, ...], ...]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return tuple(map(tuple, json.loads(path.read_bytes())["lines"]))
    return ()


def _described(part: Part, top: Path) -> list[str]:
    rows = [("check", part.check)] if part.check else []
    rows += [("read test results from", part.report)] if part.report else []
    rows += [("allow old failures", "yes")] if part.allow_old_failures else []
    rows += [("allow without asking", rule) for rule in part.allow]
    rows += [(f"after editing {' '.join(each.files)}", each.run) for each in part.after_edit]
    rows += [
        (f"hook {hook.event} {hook.matcher}".strip(), hook.command)
        for hook in part.hooks
        if not hook.problem
    ]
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
        words = [word for word in words if word and "\0" not in word]
        # Any folder that it names may be one that it changes to.
        folders = {part.base, *filter(os.path.isdir, (part.base / word for word in words))}
        named += (Path(os.path.normpath(folder / word)) for folder in folders for word in words)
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
