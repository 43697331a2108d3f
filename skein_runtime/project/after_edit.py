"""Formatters and linters, which run on a file once a reply has finished editing it."""

import os
import re
import shlex
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import anyio

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import one_line
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.protection import Protection
from skein_runtime.project import findings
from skein_runtime.project.findings import Finding
from skein_runtime.project.parts import AfterEdit, Part
from skein_runtime.project.setup import SetUp
from skein_runtime.shell.shell import CommandResult
from skein_runtime.shell.side_copy import File, Swaps
from skein_runtime.store.blobs import digest
from skein_runtime.tools import files
from skein_runtime.tools.tool import Context

MAX_SHOWN = 20  # findings of one run
_FILE = re.compile(r"""(["']?)\{file\}\1""")


class AfterEdits:
    def __init__(self, setup: SetUp) -> None:
        self._setup = setup
        self._waiting: dict[Path, str | None] = {}  # with the digest of what each file held before
        self._latest: dict[tuple[Path, AfterEdit], tuple[str, list[Finding]]] = {}  # and of what

    def concern(self, path: Path) -> bool:
        """Whether a command may run after an edit of this file."""
        return bool(self._waiting) or any(self._rules_for(path))

    async def run(self, result: e.Observed, later: Collection[Path], context: Context) -> str:
        """What the model is to be told. `later` are the files that the reply goes on to edit."""
        for use in result.files:
            if any(self._rules_for(path := context.root / use.path)):
                self._waiting.setdefault(path, use.before)
        told = []
        for path in [path for path in self._waiting if path not in later]:
            before = self._waiting.pop(path)
            for part, rule in self._rules_for(path):
                with suppress(OSError):  # a command has removed it since
                    told.append(await self._report(part, rule, path, before, context))
        return "\n".join(filter(None, told))

    def _rules_for(self, path: Path) -> Iterator[tuple[Part, AfterEdit]]:
        for part in self._setup.parts:
            for rule in part.after_edit if path.is_relative_to(part.base) else ():
                if Protection(part.base, rule.files).covers(str(path.relative_to(part.base))):
                    yield part, rule

    async def _report(
        self, part: Part, rule: AfterEdit, path: Path, before: str | None, context: Context
    ) -> str:
        shown = one_line(rule.run, 100)
        if not self._setup.may_run(part):
            self._setup.warn(f"`{shown}` did not run: a script has changed since you trusted it.")
            return ""
        path.stat()
        ran = await _run(part, rule, path, context)
        if ran.timed_out or ran.exit_code in (126, 127):
            late = f"it took over {rule.timeout:g} seconds"
            cause = late if ran.timed_out else one_line(ran.output, 200)
            self._setup.warn(f"`{shown}` of {part.path} gave no result: {cause}")
            return ""
        content, found = path.read_bytes(), findings.parse(ran.output, bool(ran.exit_code))
        known, old = self._latest.get((path, rule), ("", []))
        self._latest[path, rule] = digest(content), found
        if found and before:
            old_content = context.blobs.get(before)
            if known != before:
                old = await _findings_of(old_content, part, rule, path, context)
            found = findings.new_ones(found, old, files.decode(content), files.decode(old_content))
        if not found:
            return ""
        rows = [finding.text for finding in found[:MAX_SHOWN]]
        rows += [f"[and {len(found) - MAX_SHOWN:,} more]"] * (len(found) > MAX_SHOWN)
        name = files.quoted(files.relative(path, context.root))
        return prompts.NEW_FINDINGS.format(path=name, findings="\n".join(rows))


async def _findings_of(
    content: bytes, part: Part, rule: AfterEdit, path: Path, context: Context
) -> list[Finding]:
    """In an overlay, which costs nothing to make, or in a file of its own beside the real one."""
    copies = await anyio.to_thread.run_sync(lambda: context.shell.copies)
    if path.is_relative_to(context.root) and not copies.no_overlay:
        old = File(content, stat.S_IFREG | stat.S_IMODE(path.stat().st_mode))
        with suppress(SkeinError):
            ran = await _run(part, rule, path, context, {files.relative(path, context.root): old})
            return findings.parse(ran.output, bool(ran.exit_code))
    if not _FILE.search(rule.run):
        return []
    stem = f"{path.stem}_{os.urandom(4).hex()}"
    try:
        path.with_stem(stem).write_bytes(content)
        ran = await _run(part, rule, path.with_stem(stem), context)
    except OSError:
        return []
    finally:
        with suppress(OSError):
            path.with_stem(stem).unlink()
    return findings.parse(ran.output.replace(stem, path.stem), bool(ran.exit_code))


async def _run(
    part: Part, rule: AfterEdit, path: Path, context: Context, swaps: Swaps | None = None
) -> CommandResult:
    """The name travels in a variable, so that no quoting around {file} can make it a command."""
    name = str(path.relative_to(part.base))
    name = shlex.quote(f"./{name}" if name.startswith(("-", "@")) else name)
    start = f"cd {shlex.quote(str(part.base))} || exit 126; export SKEIN_FILE={name}\n"
    command = start + _FILE.sub('"$SKEIN_FILE"', rule.run)
    return await context.shell.run(command, timeout=rule.timeout, show=lambda _: None, swaps=swaps)
