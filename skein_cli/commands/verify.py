"""`skein verify`: the evidence for changes that anyone made."""

import sys
from contextlib import nullcontext
from typing import Any

import anyio
import click
from attrs import evolve

from skein_cli.exports import verdict
from skein_cli.options import old_failures_option, probe_options, protect_option
from skein_cli.providers.connection import known_keys
from skein_cli.terminal import piped
from skein_cli.terminal.asking import TerminalUser, read_line
from skein_cli.terminal.progress import say
from skein_core import events as e
from skein_core.analysis import marks
from skein_core.analysis.display import run_status, trial_label
from skein_core.analysis.receipt import Receipt
from skein_core.clips import one_line
from skein_runtime import SkeinError
from skein_runtime.config import settings
from skein_runtime.evidence.verify import NothingToVerify
from skein_runtime.evidence.verify import verify as find_evidence
from skein_runtime.store.secrets import Secrets
from skein_runtime.verification import request_for

SHOWN_LINES = 30  # from the end of an output that explains the result
FORMATS = ("text", "json", "markdown", "github", "hook")


class _Verify(click.Command):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """From a Stop hook, exit 2 would send the agent back again and again."""
        is_hook = "--format hook" in " ".join(arguments).replace("=", " ").lower()
        try:
            return super().parse_args(context, arguments)
        except click.UsageError as error:
            if not is_hook:
                raise
            print(verdict.hook_message(f"skein verify: {error.format_message()}"))
            sys.exit(0)


@click.command(cls=_Verify)
@click.option("--check", metavar="COMMAND", help="The tests. [default: the project's usual ones]")
@click.option("--base", metavar="REF", default="HEAD", help="Where the work began. [default: HEAD]")
@click.option("--refactoring", is_flag=True, help="Also accept a check that passed before.")
@old_failures_option
@probe_options
@protect_option
@click.option("--dir", "directory", default=".", metavar="PATH", help="Where the check runs.")
@click.option("--yes", "-y", is_flag=True, help="Run trials even where nothing can guard them.")
@click.option("--format", "form", type=click.Choice(FORMATS, False), help="[default: text]")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def verify(form: str | None, as_json: bool, refactoring: bool, **flags: Any) -> None:
    """Show whether the tests depend on your changes, and which lines they miss. Needs no model.

    The changes are those that are not committed or, with --base, all since the branch left REF.
    Exits 0 if a test fails without them and passes with them, and 1 otherwise.
    """
    if form == "hook":
        return print(_as_hook(refactoring, flags))
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} ask for different output.")
    with verdict.without_workflow_commands() if form == "github" else nullcontext():
        receipt = _receipt(refactoring, **flags)
    # A refactoring has to keep the starting tests passing.
    passed_before = (receipt.verdict, receipt.evidence) == ("passes", "passed_before")
    is_refactoring = passed_before and not receipt.tests_changed
    is_accepted = receipt.verdict == "proved" or (is_refactoring and refactoring)
    if as_json or form == "json":
        print(verdict.as_json(receipt))
    elif form == "markdown":
        print(verdict.as_markdown(receipt), end="")
    elif form == "github":
        verdict.tell_github(receipt, is_accepted)
    else:
        _print(receipt)
    if is_refactoring and not refactoring:
        say("If no behaviour was to change, --refactoring accepts that.", err=True)
    elif (receipt.verdict, receipt.evidence) == ("no_worse", "proved"):
        say("If the old failures are not this change's job, --allow-old-failures accepts it.", True)
    sys.exit(0 if is_accepted else 1)


def _as_hook(refactoring: bool, flags: dict[str, Any]) -> str:
    try:
        may_block = not _is_attended() and verdict.hook_may_block(piped.text())
        receipt = _receipt(refactoring, **flags)
    except NothingToVerify:
        return "{}"
    except (SkeinError, OSError) as error:
        return verdict.hook_message(f"skein verify: {error}")
    lacks_tests = flags["require_tested"] and any(m.state == "untested" for m in receipt.marks)
    return verdict.as_hook(receipt, may_block and (receipt.verdict == "failed" or lacks_tests))


def _receipt(
    refactoring: bool,
    check: str | None,
    allow_old_failures: bool,
    protect: tuple[str, ...],
    directory: str,
    yes: bool,
    **others: Any,
) -> Receipt:
    async def approve(question: e.ApprovalAsked) -> bool:
        if yes or not _is_attended():
            return yes
        return (await TerminalUser(read_line).approve(question)).answer == "once"

    request = request_for(directory, check, protect, allow_old_failures)
    request = evolve(request, checks_prose=request.checks_prose or refactoring, **others)
    return anyio.run(
        find_evidence, request, Secrets(known_keys(settings.load({}, None))), _show, approve
    )


def _is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _print(receipt: Receipt, err: bool = False) -> None:
    say(err=True)
    say(receipt.summary, err=err, fg=receipt.ending.colour, bold=True)
    untried = (row for row in receipt.rows() if row[0] == marks.LABELS["untried"])
    for label, value in dict.fromkeys([*receipt.main_rows(), *untried]):
        say(f"{label:9}{value}", err=err)


def _show(record: e.Record | Receipt) -> None:
    match record:
        case Receipt():
            _print(record, err=True)
        case e.Warned():
            say(f"warning: {record.text}", err=True, fg="yellow")
        case e.CheckStarted():
            say(f"check {one_line(record.check.command, 200)}", err=True)
        case e.TrialStarted():
            say(f"{trial_label(record)} {one_line(record.command, 200)}", err=True)
        case e.CheckFinished() | e.TrialFinished():
            say(f"  {run_status(record.exit_code)}", err=True, dim=True)
            is_own = isinstance(record, e.CheckFinished) or record.files == "final"
            if record.exit_code is None or (record.exit_code and is_own):
                for line in record.output.rstrip().split("\n")[-SHOWN_LINES:]:
                    say(f"  | {line}", err=True, dim=True)
