"""Display items as lines of a terminal, for `skein run`, the line REPL and the demo."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from skein_core import events as e
from skein_core import fold
from skein_core.analysis.display import Item, Projection, early_report, report
from skein_core.analysis.quiet import quiet_line
from skein_core.clips import one_line
from skein_core.headlines import CUT_SHORT
from skein_core.state import Unit
from skein_runtime import Agent, Retrying
from skein_runtime.live import ChildAtWork, Live, Waiting
from skein_runtime.permissions.policy import hint_for
from skein_runtime.shell.output import plain

if TYPE_CHECKING:
    from skein_cli.terminal.children import ChildLines

ALTERED = "warning: the tape of call {call} is not the one that was sent: the journal was changed."


def say(text: str = "", err: bool = False, **style: Any) -> None:
    """Print text as text, whoever wrote it."""
    colour = False if os.environ.get("NO_COLOR") else None
    styled = click.style(plain(text), **style) if style else plain(text)
    click.echo(styled, file=sys.stderr if err else sys.stdout, color=colour)


def say_diff(diff: str, err: bool = False) -> None:
    for line in diff.rstrip("\n").split("\n"):
        say(line, err, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


def _say_output(output: str, exit_code: int | None) -> None:
    say(output.rstrip("\n") + (f"\n[exit {exit_code}]" if exit_code else ""))


def _has_one_screen() -> bool:
    """Whether both streams go to the same place, as in a terminal or with `2>&1`."""
    with suppress(OSError, ValueError):
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


_faint = partial(say, err=True, dim=True)
_warn = partial(say, err=True, fg="yellow")


class Progress:
    """Reports go to standard output, and all else to standard error."""

    def __init__(
        self, agent: Agent, *, reports: bool = True, resume: Callable[[Unit], str] | None = None
    ) -> None:
        self._agent, self._reports, self._resume = agent, reports, resume
        self._projection = Projection(agent.state)
        self._shown_early = 0  # of the user's commands, whose records are still to come
        self._reported = {False: "", True: ""}  # the latest report, by whether it went to stderr
        self._children: ChildLines | None = None

    def __call__(self, news: e.Record | Live) -> None:
        if isinstance(news, ChildAtWork | e.ChildStarted | e.AttemptEnded):
            self._child(news)
        if isinstance(news, Waiting) and not isinstance(news, ChildAtWork):
            _faint(f"  {news.text.strip()}")
        elif isinstance(news, Retrying):
            attempt = f"attempt {news.attempt} of {news.attempts} in {news.seconds:.0f} s"
            _warn(f"  {news.reason} ({attempt})")
        elif isinstance(news, e.Event):
            known = self._projection.state
            if (known.session, known.seq + 1) != (self._agent.state.session, news.seq):
                self._projection = Projection(fold(self._agent.records[:-1]))  # another session
            if isinstance(news, e.TrialStarted | e.CheckStarted):
                self._report_early(news)
            for item in self._projection.add(news):
                self._show(item)

    def ran(self, command: e.UserRan) -> None:
        """Show a command of the user's ahead of its record."""
        self._shown_early += 1
        _say_output(command.output, command.exit_code)

    def ended(self, unit: Unit) -> None:
        self._report(report(unit), unit)

    def _child(self, news: e.Record | Live) -> None:
        from skein_cli.terminal.children import ChildLines  # launch does without children

        self._children = self._children or ChildLines()
        for line, style in self._children.about(news):
            say(f"  {line}", err=True, **style)

    def _table(self, ranked: e.Ranked) -> None:
        from skein_cli.terminal.children import table_lines

        say(err=True)
        session = None if self._agent.engine.choices.in_dialogue else self._agent.session
        for line, style in table_lines(ranked, session):
            say(f"  {line}", err=True, **style)

    def _show(self, item: Item) -> None:
        unit, question = self._projection.unit, self._projection.unit_before.turn.approval
        match item.kind, item.variant:
            case "unit", _:
                say(f"task {unit.number}  {self._projection.step_title}".strip(), True, bold=True)
            case "state", _:
                say(item.label, err=True, fg="cyan", bold=True)
            case "stop", "hand-over":
                _faint(f"  summary: {one_line(item.text, 300)}")
            case "remark", _:
                _faint(f"  {one_line(item.text, 300)}")
            case "answer", _:
                say(item.text.strip(), err=True)
            case "engine", "blank" | "loop":
                _warn(f"  Skein told the model: {item.text}")
            case "started" | "section", _:
                say(f"  {item.label} {one_line(item.subject, 120)}", err=True)
            case "result", "refused" | "unknown" | "error" | "interrupted":
                lines = item.text.strip().split("\n")
                gist = lines[-1] if item.variant in ("error", "interrupted") else lines[0]
                _warn(f"    {item.status}: {one_line(gist, 160)}")
            case "result" | "check", _ if item.status:
                when = " before the work" if item.variant == "baseline" else ""
                say(f"    {item.status}{when}", err=True, fg="red" if item.exit_code else None)
            case "trial", _:
                _faint(f"    {item.status}")
            case "command", _ if self._shown_early:
                self._shown_early -= 1
            case "command", _:
                _say_output(item.text, item.exit_code)
            case "note", "nobody" if isinstance(question, e.ApprovalAsked):
                _warn(f"  nobody can approve here; {hint_for(question)}")
            case "note", "collapse" | "eviction":
                _faint(f"  {item.text}")
            case "failure", "rejected" | "overflow":
                _warn(f"  {item.text}")
            case "note", "warning":
                _warn(f"warning: {item.text}")
            case "note", "undo":
                say(item.text)
            case "report", _:
                self._report(item, unit)

    def _report_early(self, started: e.TrialStarted | e.CheckStarted) -> None:
        """Before each run but the check's own. A script reads only a report that is final."""
        unit, state = self._projection.unit, self._projection.state
        text, is_final = early_report(unit)
        is_evidence = isinstance(started, e.TrialStarted) or started.check != unit.check
        if self._reports and is_evidence and (is_final or not state.config.strict):
            self._say_report(text, err=not (is_final or _has_one_screen()))

    def _say_report(self, text: str, err: bool = False) -> None:
        if text.strip() != self._reported[err]:
            say(err=True)
            say(text.strip(), err=err)
            self._reported[err] = text.strip()

    def _report(self, item: Item, unit: Unit) -> None:
        outcome, self._children = item.variant, None
        if unit.escalation and outcome == "unchecked":
            return _faint(f"  {one_line(item.text, 300)}")
        if outcome in CUT_SHORT:
            say(f"{outcome}: {item.text}", err=True, fg="red", bold=True)
        elif self._reports:
            self._say_report(item.text)
        self._reported = dict.fromkeys(self._reported, "")
        in_dialogue = self._agent.engine.choices.in_dialogue
        if item.receipt and in_dialogue and (quiet := quiet_line(unit, item.receipt)):
            _faint(f"  {quiet}")
        elif item.receipt:
            first, *rest = item.receipt.short().split("\n")
            say(err=True)
            say(f"  {first}", err=True, fg=item.receipt.ending.colour, bold=True)
            for line in rest:
                say(f"  {line}", err=True)
        if unit.ranked:
            self._table(unit.ranked)
        if self._agent.engine.unfinished and self._resume:
            _faint(self._resume(self._agent.engine.unfinished))
