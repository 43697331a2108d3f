"""The two lines around the input: what Skein is doing, and what the session has spent."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from skein_core import events as e
from skein_core.analysis.display import trial_label
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import counted, dollars
from skein_core.analysis.window import window_used
from skein_core.clips import one_line
from skein_core.reducer import ATTEMPTS
from skein_runtime import Fragment, Retrying
from skein_runtime.live import Saving, Waiting
from skein_runtime.workspace import Workspace
from skein_tui.entries import styled
from skein_tui.story import Story

BARS = "▁▂▃▄▅▆▇█"
LONGEST_CHART = 40  # model calls
NEARLY_FULL = 0.8  # of the window
FOLDER_ROOM, CHART_WORDS = 24, 22  # columns kept for the folder, and for the words by the chart


def doing(story: Story) -> str:
    unit, last = story.state.unit, story.last
    if isinstance(last, Retrying):
        return f"Attempt {last.attempt} of {last.attempts} in {last.seconds:.0f} s: {last.reason}"
    if unit is None or unit.ended:
        return "Starting"
    if isinstance(last, Saving):
        return last.text.strip()
    started = next(reversed(unit.records), None)
    if children := story.children.doing():
        step = children
    elif unit.turn.running:
        step = f"{unit.turn.running.tool} {one_line(unit.turn.running.subject, 200)}"
    elif isinstance(started, e.CheckStarted):
        step = f"check {one_line(started.check.command, 200)}"
    elif isinstance(started, e.TrialStarted):
        step = f"{trial_label(started)} {one_line(started.command, 200)}"
    elif unit.files.needs_checkpoint and unit.files.checkpointed_at:
        step = "saving a checkpoint"
    elif unit.operation == ATTEMPTS:  # it calls no model itself
        step = f"applying attempt {unit.ranked.winner}" if unit.ranked else "preparing the attempts"
    elif isinstance(last, Fragment) and not isinstance(last, Waiting):
        step = "the model thinks" if last.kind == "reasoning" else "the model writes"
    else:
        step = "waiting for the model"
    if unit.visit and not unit.is_session_agent:
        return f"{unit.visit.state}: {step}"
    return step[0].upper() + step[1:]


def chart(sizes: Sequence[int]) -> Text:
    """One bar a call, from the smallest tape to the largest. A collapse has its own colour."""
    low, high, bars = min(sizes), max(sizes), Text()
    for before, size in zip((0, *sizes), sizes, strict=False):
        bar = BARS[round((size - low) / (high - low or 1) * (len(BARS) - 1))]
        bars.append(bar, "magenta" if size < before else "cyan")
    return bars


def short(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def running_jobs(workspace: Workspace) -> int:
    return sum(job.exit_code is None for job in workspace.shell.jobs)


def status(story: Story, model: str, workspace: Workspace, width: int, rows: int) -> Text:
    spent, right = Spending.of((*story.calls, *story.children.calls)), Text()
    if (used := window_used(story.state)) is not None:
        right.append(f"window {used:.0%}", "bold red" if used >= NEARLY_FULL else "").append(" · ")
    colour = "red" if workspace.permissions.yes else ""
    left = styled(model, (" · ", "dim"), (workspace.mode, colour))
    if jobs := running_jobs(workspace):
        left += styled((" · ", "dim"), (f"{counted(jobs, 'job')} running", "cyan"))
    beside = len(left) + FOLDER_ROOM if rows == 1 else 0
    if usage := spent.usage if spent.usage.input else None:
        right.append(f"{short(usage.input)} in · ")
        if width - beside > 60:
            right.append(f"{usage.cached / usage.input:.0%} cached · ")
        if width - beside > 85:
            right.append(f"{short(usage.output)} out · ")
    if spent.calls and spent.cost is not None:
        right.append(f"{dollars(spent.cost)} · ")
    room = min(width - len(right) - beside - CHART_WORDS, LONGEST_CHART)
    if story.calls and room > 0:
        sizes = [call.size for call in story.calls[-room:]]
        right += Text("sent ") + chart(sizes) + f" {short(sizes[-1])} chars"
    right.remove_suffix(" · ")
    room = max(width - left.cell_len - (len(right) + 2 if rows == 1 else 0) - 3, 2)
    root, home = workspace.root, Path.home()
    folder = str("~" / root.relative_to(home) if root.is_relative_to(home) else root)
    folder = folder if len(folder) <= room else "…" + folder[1 - room :]
    left += styled((f" · {one_line(folder, room)}", "dim"))
    return left + (" " * max(width - left.cell_len - len(right), 2) if rows == 1 else "\n") + right
