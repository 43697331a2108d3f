"""`skein verify`: the evidence for changes that anyone made."""

import json
import sys

import anyio
import click
from attrs import evolve

from skein_cli.options import old_failures_option, protect_option
from skein_cli.providers.connection import known_keys
from skein_cli.terminal.progress import say
from skein_core import events as e
from skein_core.analysis.display import run_status, trial_label
from skein_core.clips import one_line
from skein_runtime import SkeinError
from skein_runtime.config import settings
from skein_runtime.config.folders import existing_workspace
from skein_runtime.evidence.usual_check import usual_check
from skein_runtime.evidence.verify import verify as find_evidence
from skein_runtime.project.setup import check_settings, protected, read_parts
from skein_runtime.store.secrets import Secrets

SHOWN_LINES = 30  # from the end of an output that explains the result
_ONLY_FOR_AGENTS = ("Outcome", "Check", "Tokens", "Cost", "refused", "tokens", "cost")


@click.command()
@click.option("--check", metavar="COMMAND", help="The tests. [default: the project's usual ones]")
@click.option("--base", metavar="REF", default="HEAD", help="Where the work began. [default: HEAD]")
@click.option("--refactoring", is_flag=True, help="Also accept a check that passed before.")
@old_failures_option
@protect_option
@click.option("--dir", "directory", default=".", metavar="PATH", help="Where the check runs.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as a line of JSON.")
def verify(
    check: str | None,
    base: str,
    refactoring: bool,
    allow_old_failures: bool,
    protect: tuple[str, ...],
    directory: str,
    as_json: bool,
) -> None:
    """Show whether the tests depend on your changes. Needs no model.

    The changes are those that are not committed or, with --base, all since the branch left REF.
    Exits 0 if a test fails without them and passes with them, and 1 otherwise.
    """
    folder = existing_workspace(directory)
    parts = read_parts(folder, lambda _: None)
    project, protect = check_settings(parts, folder), (*protect, *protected(parts, folder))
    command = (project.command or usual_check(folder)) if check is None else check.strip()
    if not command:
        raise SkeinError("Which command tests this project? Give it, as in --check 'pytest -q'.")
    allow_old_failures |= check is None and project.allow_old_failures
    wanted = evolve(project, command=command, allow_old_failures=allow_old_failures)
    secrets, checks_prose = Secrets(known_keys(settings.load({}, None))), bool(check) or refactoring
    receipt = anyio.run(find_evidence, folder, wanted, base, protect, secrets, _show, checks_prose)
    # A refactoring has to keep the starting tests passing.
    passed_before = (receipt.verdict, receipt.evidence) == ("passes", "passed_before")
    is_refactoring = passed_before and not receipt.tests_changed
    if as_json:
        facts = {k: v for k, v in receipt.facts().items() if k not in _ONLY_FOR_AGENTS}
        print(json.dumps({"outcome": receipt.outcome} | facts, separators=(",", ":")))
    else:
        say(err=True)
        say(receipt.summary, fg=receipt.ending.colour, bold=True)
        for label, value in receipt.rows()[1:]:
            if label not in _ONLY_FOR_AGENTS:
                say(f"{label:9}{value}")
    if is_refactoring and not refactoring:
        say("If no behaviour was to change, --refactoring accepts that.", err=True)
    elif (receipt.verdict, receipt.evidence) == ("no_worse", "proved"):
        say("If the old failures are not this change's job, --allow-old-failures accepts it.", True)
    sys.exit(0 if receipt.verdict == "proved" or (is_refactoring and refactoring) else 1)


def _show(record: e.Record) -> None:
    match record:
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
