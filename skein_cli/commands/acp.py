"""`skein acp`. The protocol's library is slow to import, so it is kept out of this module."""

import os
import stat
from typing import Any

import click

from skein_cli.options import agent_options
from skein_runtime import SkeinError


@click.command()
@click.option("--login", is_flag=True, help="Log in as `skein auth login` does, and exit.")
@agent_options
def acp(login: bool, **flags: Any) -> None:
    """Serve an editor over the Agent Client Protocol.

    An editor such as Zed starts this command, and speaks to it on standard input and output.
    The editor chooses the workspace and the session, so --dir, --continue and --resume are refused.
    """
    if login:  # an editor can only add arguments to the command that it was given
        from skein_cli.commands.auth import login_interactively

        return login_interactively()
    if flags["directory"] or flags["last"] or flags["resume"]:
        raise SkeinError(
            "The editor chooses the workspace and the session. "
            "Leave out --dir, --continue and --resume."
        )
    for stream in (0, 1):
        mode = os.fstat(stream).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(stream)):
            raise SkeinError("`skein acp` needs pipes for input and output. An editor starts it.")
    import anyio

    from skein_cli.acp.editor import serve
    from skein_cli.wiring import Options

    anyio.run(serve, Options(**flags))
