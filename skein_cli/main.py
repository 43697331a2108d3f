"""The entry point. A command's module is imported only when it is called, to keep launch short."""

import importlib
import os
import re
import signal
import sys
import unicodedata
from itertools import pairwise
from typing import Any

import click

from skein_cli import streams
from skein_cli.options import agent_options, worktree_option

# The module of each command, which holds it under the same name.
COMMANDS = {
    "run": "run",
    "verify": "verify",
    "demo": "demo",
    "init": "init",
    "trust": "trust",
    "auth": "auth",
    "doctor": "doctor",
    "models": "models",
    "sessions": "sessions",
    "diff": "diff",
    "undo": "sessions",
    "prune": "prune",
    "log": "history",
    "tape": "history",
    "replay": "history",
    "stats": "stats",
    "fork": "fork",
    "blame": "blame",
    "export": "export",
    "mcp": "mcp",
    "acp": "acp",
}

_STARTS_AS_PATH = re.compile(r"(\.|\.\.|~|/[^/\s]+)/")  # but `/plan a cache` is a request


class _Skein(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"skein_cli.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each with its whole first sentence, which click would cut at the end of the line."""
        found = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl([(n, it.get_short_help_str(200)) for n, it in found.items() if it])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Words that are no command are the DIR and the REQUEST of `skein [DIR] ["REQUEST"]`."""
        taken: set[str] = set()
        args = _without_false_name(args)
        while not ctx.resilient_parsing:
            words = self.make_parser(ctx).parse_args(list(args))[1]
            if not words or words[0] in COMMANDS:
                break
            if (option := _option_for(words[0])) is None:
                ctx.fail(
                    f"{words[0]!r} is neither a command nor a directory. "
                    'A request goes in quotes: skein "fix the test"'
                )
            if option in taken:
                ctx.fail(f"Got an extra argument ({words[0]}). Give one DIR and one request.")
            taken.add(option)
            before = args[: -len(words)]
            args = [option, words[0], *before, *words[1:]]
        return super().parse_args(ctx, args)


def _without_false_name(args: list[str]) -> list[str]:
    """`--worktree` takes the next word as its NAME, unless that is the request or `run`."""
    end = args.index("--") if "--" in args else len(args)
    for at, (word, following) in enumerate(pairwise(args[:end])):
        is_command = following == "run" and "run" not in args[:at]
        if word == "--worktree" and (_is_request(following) or following == "-" or is_command):
            return [*args[:at], "--worktree=", *args[at + 1 :]]
    return args


def _is_request(word: str) -> bool:
    # Chinese and Japanese have no spaces, and no command has their wide characters.
    wide = any(unicodedata.east_asian_width(character) == "W" for character in word)
    return len(word.split()) > 1 or wide or word.endswith("?")


def _option_for(word: str) -> str | None:
    """None for a single word, since a mistyped command must not be sent to a model."""
    if os.path.isdir(word) or _STARTS_AS_PATH.match(word):
        return "--dir"
    if _is_request(word):
        return "--request"
    return "--dir" if "/" in word else None


@click.group(
    cls=_Skein,
    invoke_without_command=True,
    subcommand_metavar='[[DIR] ["REQUEST"] | COMMAND [ARGS]...]',
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--plain", is_flag=True, help="A line REPL in place of the full-screen interface.")
@click.option("--request", hidden=True)
@worktree_option
@agent_options
@click.version_option(package_name="skein", message="skein %(version)s")
@click.pass_context
def skein(context: click.Context, /, plain: bool, request: str | None, **flags: Any) -> None:
    """A coding agent whose engine, not its model, says whether the work passed.

    With no command, it opens a dialogue in DIR, and starts on REQUEST. `skein demo` shows a run and
    needs no key.
    """
    if command := context.invoked_subcommand:
        if plain or request or any(flags.values()) or flags["worktree"] is not None:
            context.fail(f"Options go after the command: skein {command} [OPTIONS]")
        return
    from skein_cli.commands.interactive import start
    from skein_cli.wiring import Options

    start(Options(**flags), plain, request and request.strip())


def main() -> None:
    # If a parent left SIGCHLD ignored, every command would seem to exit 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams.prepare()
    try:
        code = _run()
    except KeyboardInterrupt:
        code = 130
    except SystemExit as exit:
        code = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    sys.exit(streams.finish(code))


def _run() -> int:
    from skein_cli import libraries
    from skein_core import JournalError
    from skein_runtime import SkeinError
    from skein_runtime.shell.output import plain

    libraries.configure()
    try:
        return skein.main(prog_name="skein", standalone_mode=False) or 0
    except click.Abort:
        return 130
    except click.exceptions.NoArgsIsHelpError as error:
        message = error.format_message()
    except click.ClickException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "skein")
        message = f"skein: {error.format_message()} (see `{command} --help`)"
    except (SkeinError, JournalError, OSError) as error:
        message = f"skein: {error}"
    print(plain(message), file=sys.stderr)
    return 2
