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
from skein_runtime.inbox import checked_attempts, operation_for
from skein_runtime.live import Live

USUAL_ATTEMPTS = 3  # for --until-proved alone
EXIT_CODES = {"verified": 0, "unchecked": 0, "failed": 1, "stopped": 3, "interrupted": 130}


@click.command()
@click.argument("request", required=False)
@click.argument("dash", required=False, metavar="[-]")
@click.option("--json", "as_json", is_flag=True, help="Print each record as a line of JSON.")
@click.option("--require-proof", is_flag=True, help="Exit 1 unless the evidence is `proved`.")
@click.option("--attempts", type=int, metavar="N", help="Try N times at once, and apply the best.")
@click.option("--until-proved", is_flag=True, help="One attempt at a time, until one is proved.")
@click.option("--serial-checks", is_flag=True, help="The attempts' checks and commands take turns.")
@click.option("--choose", type=int, metavar="N", help="With --continue: apply attempt N instead.")
@worktree_option
@agent_options
def run(
    request: str | None,
    dash: str | None,
    as_json: bool,
    require_proof: bool,
    choose: int | None,
    **flags: Any,
) -> None:
    """Work on one REQUEST (- reads it from standard input) and print the answer.

    A - after the request attaches standard input: git diff | skein run "review this" -

    With --continue or --resume and no REQUEST, finish the task that was cut short. Exits 0 if the
    outcome is verified or unchecked, 1 if failed, 3 if stopped and 130 if interrupted.
    """
    attempts = _attempts(*map(flags.pop, ("attempts", "until_proved", "serial_checks")))
    options = Options(**flags)
    if choose is not None and (request or not (options.last or options.resume)):
        raise click.UsageError("--choose goes with --continue or --resume, and takes no request.")
    if options.attempt_models and request and not attempts:
        raise click.UsageError("--attempt-model needs --attempts N.")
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
    progress = Progress(agent, reports=not as_json, resume=lambda _: hint)
    agent.listen(progress)
    if as_json:
        agent.listen(_print_record)
    earlier = agent.state.unit
    operation = operation_for(earlier, options.op, in_dialogue=False)
    warned = unread and piped.warn_if_waiting()
    result = anyio.run(work, agent, request, operation, attach, attempts, choose)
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
    if not code and result.receipt.users_check_gave_no_answer:
        code = 1
    if (require_proof or options.require_tested) and not code and result.verdict != "proved":
        flag = "--require-proof" if require_proof else "--require-tested"
        say(f"{flag}: the verdict is {result.verdict}.", True, fg="red")
        code = 1
    sys.exit(code)


def _attempts(count: int | None, until_proved: bool, serial_checks: bool) -> e.Attempts | None:
    if count is None and serial_checks and not until_proved:
        raise click.UsageError("--serial-checks needs --attempts N.")
    if count is None and not until_proved:
        return None
    count = USUAL_ATTEMPTS if count is None else count
    return checked_attempts(e.Attempts(count, until_proved, serial_checks))


async def work(
    agent: Agent,
    request: str | None,
    operation: str | None = None,
    attach: Iterable[e.Attachment] = (),
    attempts: e.Attempts | None = None,
    choice: int | None = None,
) -> Result:
    """Run the agent, and close it. A signal interrupts the unit, which leaves it resumable."""
    failure: Exception | None = None
    async with anyio.create_task_group() as tasks:
        await tasks.start(on_signals, lambda _: agent.interrupt())
        try:
            async with agent:
                if request is not None:
                    agent.steer(request, operation=operation, attach=attach, attempts=attempts)
                elif choice is not None:
                    agent.choose(choice)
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
