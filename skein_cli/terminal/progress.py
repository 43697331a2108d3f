"""Records as lines of a terminal, for `skein run`, the line REPL and the demo."""

import os
import sys
from typing import Any

import click

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from skein_core.clips import one_line
from skein_core.state import Unit
from skein_core.transitions import successors
from skein_runtime import Agent, Retrying
from skein_runtime.dialogue.slash import restored_text
from skein_runtime.live import Live, Waiting
from skein_runtime.permissions.policy import flag_for
from skein_runtime.shell.output import plain

ALTERED = "warning: the tape of call {call} is not the one that was sent: the journal was changed."
OUTCOME_COLOURS = {"verified": "green", "unchecked": "yellow", "failed": "red"}


def say(text: str = "", err: bool = False, **style: Any) -> None:
    """Print text as text, whoever wrote it."""
    colour = False if os.environ.get("NO_COLOR") else None
    styled = click.style(plain(text), **style) if style else plain(text)
    click.echo(styled, file=sys.stderr if err else sys.stdout, color=colour)


def say_diff(diff: str, err: bool = False) -> None:
    for line in diff.rstrip("\n").split("\n"):
        say(line, err, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


class Progress:
    """Reports go to standard output, and all else to standard error."""

    def __init__(self, agent: Agent, *, reports: bool = True, resume: str = "") -> None:
        self._agent, self._reports, self._resume = agent, reports, resume
        self._question: e.ApprovalAsked | None = None
        self._announced = False  # the action whose result comes next

    def __call__(self, item: e.Record | Live) -> None:
        match item:
            case Waiting():
                say(f"  {item.text.strip()}", True, dim=True)
            case Retrying():
                attempt = f"attempt {item.attempt} of {item.attempts} in {item.seconds:.0f} s"
                say(f"  {item.reason} ({attempt})", True, fg="yellow")
            case e.UnitOpened():
                say(f"{item.operation}: {one_line(item.request, 160)}", True, bold=True)
            case e.StateOpened() if item.unit:
                again = " goes on" if item.again else ""
                say(f"{item.state}{again}", True, fg="cyan", bold=True)
            case e.StateClosed() if self._is_hand_over(item):
                say(f"  stop: {one_line(item.stop, 300)}", True, dim=True)
            case e.ModelReplied() if item.text.strip() and item.calls:
                if item.calls[0].name != "move":
                    say(f"  {one_line(item.text, 300)}", True, dim=True)
            case e.Noted(reason="aside"):
                self._aside()
            case e.Noted(reason="blank" | "loop"):
                say(f"  engine: {item.text}", True, fg="yellow")
            case e.SectionWritten():
                say(f"  section {item.index + 1}", True)
            case e.ActionStarted():
                self._announced = True
                say(f"  {item.tool} {one_line(item.subject, 120)}", True)
            case e.Observed():
                self._observed(item)
            case e.ApprovalAsked():
                self._question = item
            case e.ApprovalAnswered(answer="nobody") if self._question:
                flag = flag_for(self._question)
                say(f"  nobody can approve here; {flag} would allow it", True, fg="yellow")
            case e.CheckStarted():
                say(f"  check {one_line(item.check.command, 120)}", True)
            case e.CheckFinished() if not (item.called and item.exit_code):  # its result tells that
                result = f"fails (exit {item.exit_code})" if item.exit_code else "passes"
                colour = "red" if item.exit_code else "green"
                say(f"    {result}{' before the work' * item.baseline}", True, fg=colour)
            case e.Collapsed() if not self._agent.strict:
                say("  closed turns collapsed to their summaries", True, dim=True)
            case e.Evicted() if item.results_before:
                say("  older turns left the tape", True, dim=True)
            case e.Evicted(images=True):
                say(
                    "  trying again without the images, which the model cannot see",
                    True,
                    fg="yellow",
                )
            case e.ModelFailed(kind="rejected" | "overflow"):
                say(f"  {item.message}", True, fg="yellow")
            case e.Warned():
                say(f"warning: {item.text}", True, fg="yellow")
            case e.UserRan():
                say(item.output.rstrip("\n") + f"\n[exit {item.exit_code}]" * bool(item.exit_code))
            case e.Restored():
                say(restored_text(item))
            case e.UnitEnded() if self._agent.state.unit:
                self.ended(self._agent.state.unit)

    def ended(self, unit: Unit) -> None:
        assert unit.ended
        outcome = unit.ended.outcome
        if unit.escalation and outcome == "unchecked":
            return say(f"  {one_line(unit.ended.report, 300)}", True, dim=True)
        if outcome in ("stopped", "interrupted"):
            say(f"{outcome}: {unit.ended.report}", True, fg="red", bold=True)
        elif self._reports:
            say(err=True)
            say(unit.ended.report.strip())
        if unit.number or unit.check:
            say(err=True)
            for label, value in receipt(unit).rows():
                colour = OUTCOME_COLOURS.get(outcome, "red") if label == "Outcome" else None
                say(f"  {label:9}{value}", True, fg=colour, bold=bool(colour), dim=not colour)
        if self._agent.unfinished and self._resume:
            say(self._resume, True, dim=True)

    def _is_hand_over(self, closed: e.StateClosed) -> bool:
        """Outside strict mode, a stop that came without `move` is likely to be the report."""
        unit = self._agent.state.unit
        moving = unit and (self._agent.strict or unit.call)
        return bool(unit and moving and successors(unit) and closed.stop)

    def _observed(self, result: e.Observed) -> None:
        if not self._announced:
            say(f"  {result.tool} {one_line(result.subject, 120)}", True)
        self._announced = False
        if result.status != "ok":
            lines = result.text.strip().split("\n")
            gist = lines[-1] if result.status in ("error", "interrupted") else lines[0]
            say(f"    {result.status}: {one_line(gist, 160)}", True, fg="yellow")

    def _aside(self) -> None:
        for record in reversed(self._agent.records):
            if isinstance(record, e.ModelReplied):
                return say(record.text.strip(), True)
