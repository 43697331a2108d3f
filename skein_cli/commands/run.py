"""`skein run`: one request, without an interface."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import anyio
import anyio.abc
import click

from skein_cli.options import agent_options, worktree_option
from skein_cli.terminal import piped
from skein_cli.terminal.asking import TerminalUser, read_line
from skein_cli.terminal.progress import Progress, say
from skein_cli.terminal.signals import on_signals
from skein_cli.wiring import Options
from skein_core import events as e
from skein_core.journal import codec
from skein_core.state import user_check
from skein_runtime import Agent, Result, SkeinError
from skein_runtime.inbox import operation_for
from skein_runtime.live import Live

EXIT_CODES = {"verified": 0, "unchecked": 0, "failed": 1, "stopped": 3, "interrupted": 130}


@click.command()
@click.argument("request", required=False)
@click.argument("dash", required=False, metavar="[-]")
@click.option("--json", "as_json", is_flag=True, help="Print each record as a line of JSON.")
@click.option("--require-proof", is_flag=True, help="Exit 1 unless the evidence is `proved`.")
@worktree_option
@agent_options
def run(
    request: str | None, dash: str | None, as_json: bool, require_proof: bool, **flags: Any
) -> None:
    """Work on one REQUEST (- reads it from standard input) and print the answer.

    A - after the request attaches standard input: git diff | skein run "review this" -

    With --continue or --resume and no REQUEST, finish the unit that was cut short. Exits 0 if the
    outcome is verified or unchecked, 1 if failed, 3 if stopped and 130 if interrupted.
    """
    options = Options(**flags)
    attended = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if dash not in (None, "-"):
        raise click.UsageError(f"Got an extra argument ({dash}). Give one request, in quotes.")
    if dash and request == "-":
        raise click.UsageError("Standard input cannot be both the request and its attachment.")
    if options.mode == "read-only" and options.check:
        raise click.UsageError("No check runs with --mode read-only. Leave out one of them.")
    unread = "-" not in (request, dash)
    if request == "-":
        request = piped.text()
    if not (request or "").strip() and (
        request is not None or not (options.last or options.resume)
    ):
        taken = f" ({options.worktree!r} is the worktree's name)" * bool(options.worktree)
        raise SkeinError(
            f'The request is empty{taken}. Say what to do: skein run "fix the failing test".'
        )
    attach = [piped.attachment()] if dash else []
    tree = None
    if options.may_use_worktree:
        from skein_cli.terminal import worktree

        options.connection()  # a missing model is told before a worktree is made
        options, tree = worktree.enter(options)
    agent = options.agent(user=TerminalUser(read_line) if attended else None)
    hint = f"To go on, with the same options: skein run --resume {agent.session}"
    progress = Progress(agent, reports=not as_json, resume=hint)
    agent.listen(progress)
    if as_json:
        agent.listen(_print_record)
    earlier = agent.state.unit
    operation = operation_for(earlier, options.op, in_dialogue=False)
    warned = unread and piped.warn_if_waiting()
    result = anyio.run(work, agent, request, operation, attach)
    if unread and not warned:  # a slow command before the pipe may have written only now
        piped.warn_if_waiting()
    if earlier and agent.state.unit is earlier:  # it had finished, so this repeats its result
        progress.ended(earlier)
    wanted = options.check and user_check(agent.state.config, changes_files=True)
    if wanted and result.receipt.check != wanted and not EXIT_CODES[result.outcome]:
        raise SkeinError("--check did not run: the session's work had its own. Give a new request.")
    if as_json:
        last = {"outcome": result.outcome, "session": result.session, "report": result.report}
        line = {"type": "result"} | last | result.receipt.facts()
        if tree:
            line["worktree"] = {"name": tree.name, "path": str(tree.top), "branch": tree.branch()}
        print(json.dumps(line, separators=(",", ":")), flush=True)
    code = EXIT_CODES[result.outcome]
    if require_proof and not code and (result.outcome, result.evidence) != ("verified", "proved"):
        say(f"--require-proof: {result.outcome}, with evidence {result.evidence}.", True, fg="red")
        code = 1
    sys.exit(code)


async def work(
    agent: Agent,
    request: str | None,
    operation: str | None = None,
    attach: Iterable[e.Attachment] = (),
) -> Result:
    """Run the agent, and close it. A signal interrupts the unit, which leaves it resumable."""
    failure: Exception | None = None
    async with anyio.create_task_group() as tasks:
        await tasks.start(on_signals, lambda _: agent.interrupt())
        try:
            async with agent:
                if request is not None:
                    agent.steer(request, operation=operation, attach=attach)
                result = await agent.run()
        except Exception as error:  # raised below, so that the task group does not wrap it
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure
    return result


def _print_record(item: e.Record | Live) -> None:
    if isinstance(item, e.Event):
        sys.stdout.buffer.write(codec.encode(item))
        sys.stdout.buffer.flush()
