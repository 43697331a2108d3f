"""!COMMAND, !!COMMAND and /background."""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.journal.codec import map_text
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError

# Commands that are of no use without a terminal, so that a single `!` lends it to them.
_INTERACTIVE = re.compile(
    r"""(n?vim?|nano|emacs|hx|micro|less|more|man|[hb]?top|tig|lazygit|watch|sudo|gdb|lldb)(\s.*)?
    | python[0-9.]*|ipython|node|irb|bash|zsh|fish|sh
    | (ssh|sqlite3|psql)\s+\S+
    | git\s+(commit(\s+(-a|-v|-av|--amend))*|mergetool|rebase\s+(-i|--interactive)\b.*)
    | git\s+(add|checkout|restore|reset|stash)\s+(-p|--patch)\b.*""",
    re.VERBOSE | re.DOTALL,
)


async def run(dialogue: Dialogue, line: str) -> Response:
    """`line` is what follows the first `!`."""
    agent, command = dialogue.agent, line.removeprefix("!").strip()
    if not command:
        raise SkeinError("!COMMAND runs a command of yours, and !!COMMAND gives it the terminal.")
    if line.startswith("!") or (dialogue.lend and _INTERACTIVE.fullmatch(command)):
        ran = await _in_terminal(dialogue, command)
    else:
        ran = await _captured(dialogue, command)
    if controls.record_users_command(agent, ran):
        return Response()
    return Response(ran=map_text(ran, agent.engine.workspace.secrets.mask))


async def background(dialogue: Dialogue, _: str) -> Response:
    return Response(controls.send_to_background(dialogue.agent))


async def _captured(dialogue: Dialogue, command: str) -> e.UserRan:
    ran = await controls.run_users_command(dialogue.agent, command, dialogue.show)
    if job := ran.job:
        note = prompts.IN_BACKGROUND.format(log=job.log, stop=job.stop_command)
        return e.UserRan(command, f"{ran.output.rstrip()}\n{note}".lstrip(), None)
    return e.UserRan(command, ran.output, ran.exit_code)


async def _in_terminal(dialogue: Dialogue, command: str) -> e.UserRan:
    if not dialogue.lend:
        raise SkeinError("!!COMMAND needs a terminal. !COMMAND runs without one.")
    try:
        code = await dialogue.lend(command)
    except (OSError, ValueError) as error:
        raise SkeinError(f"The command could not be started: {error}") from None
    return e.UserRan(command, prompts.IN_TERMINAL, code if code >= 0 else 128 - code)
