"""`skein` with no command: a dialogue, in the full-screen interface or the line REPL."""

import sys

import anyio

from skein_cli.auth import login_interactively
from skein_cli.connection import NotSetUp
from skein_cli.progress import say
from skein_cli.repl import converse
from skein_cli.wiring import Options


def start(options: Options, plain: bool) -> None:
    options.place()  # a wrong directory is told before any login
    try:
        agent = options.agent()
    except NotSetUp:
        if not sys.stdin.isatty():
            raise
        say("Skein needs a model. This is asked once; `skein auth login` changes it later.\n")
        login_interactively()
        agent = options.agent()
    agent.check_always = False
    anyio.run(converse, agent, options)
