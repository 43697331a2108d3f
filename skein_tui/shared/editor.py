"""Writing a draft in the user's own editor."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from skein_runtime.errors import SkeinError
from skein_runtime.shell.output import plain

USUAL_EDITORS = ("editor", "nano", "vim", "vi")  # the first is Debian's link to the chosen one


async def edited(draft: str, run: Callable[[Sequence[str]], Awaitable[int]]) -> str:
    """The draft as the editor saved it. `run` gives a program the terminal, until it exits."""
    command = _editor()
    try:
        with tempfile.TemporaryDirectory(prefix="skein-") as folder:  # which only the user can read
            path = Path(folder, "message.md")
            path.write_text(draft, "utf-8", "replace")
            if code := await run([*command, str(path)]):
                ending = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
                raise SkeinError(f"The editor {command[0]} {ending}, so the draft is as it was.")
            return plain(path.read_text("utf-8-sig", "replace")).rstrip("\n")
    except OSError as error:
        raise SkeinError(f"Editing with {command[0]} failed: {error}.") from error


def _editor() -> list[str]:
    for variable in ("VISUAL", "EDITOR"):
        if setting := os.environ.get(variable, "").strip():
            try:
                program, *options = [setting] if shutil.which(setting) else shlex.split(setting)
            except ValueError as error:
                raise SkeinError(f"${variable} is no command: {error}.") from error
            if not shutil.which(program := os.path.expanduser(program)):
                raise SkeinError(f"${variable} names {program}, which is not installed.")
            return [program, *options]
    for program in filter(shutil.which, USUAL_EDITORS):
        return [program]
    raise SkeinError("No editor was found. Set $EDITOR, and start Skein again.")
