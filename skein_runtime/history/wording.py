"""What the user is told before and after an undo or a redo."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from skein_core import events as e
from skein_core.analysis.text import already_lines
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.history.ledger import Direction
from skein_runtime.history.restore import Move
from skein_runtime.history.undo import Plan
from skein_runtime.shell.output import visible

Spelling = Callable[[Direction, int], str]  # the command for a unit, as this frontend takes it

BY_COMMANDS = "~ changed while a command ran. If you saved it meanwhile, that goes back too."


def proposal(plan: Plan) -> str:
    """Each file, and what would happen to it."""
    would = plan.preview()
    moves = {journal_path(move.path): move for move in plan.restore.moves}
    marked = plan.by_commands.intersection(would.paths)
    lines = [f"{plan.direction.title()} of task {plan.unit} in {plan.restore.root} would:"]
    for name in would.paths:
        lines.append(f"  {_verb(moves[name]):9} {'~' if name in marked else ' '} {_shown(name)}")
    lines += (f"  {'refuse':11} {_shown(name)}: {why}" for name, why in would.refused.items())
    if not (would.paths or would.refused):
        lines.append("  change no file")
    lines += [*already_lines(would), *_ignored(plan)]
    return "\n".join([*lines, BY_COMMANDS] if marked else lines)


def _shown(name: str) -> str:
    """On one line, or a file's name could pass for further rows."""
    return visible(name).replace("\n", "\\n")


def listed(names: Sequence[str]) -> str:
    return _shown(listing(tuple(names)))


def _verb(move: Move) -> str:
    return "remove" if not move.to else "overwrite" if move.expected else "create"


def nothing_moved(restored: e.Restored) -> str:
    verb = "taken" if restored.direction == "undo" else "brought"
    lines = (f"Refused {_shown(name)}: {why}" for name, why in restored.refused.items())
    return "\n".join(
        [f"Nothing of task {restored.target} was {verb} back.", *already_lines(restored), *lines]
    )


def afterword(plan: Plan, restored: e.Restored, session: str, spell: Spelling) -> str:
    """What follows the list of files: the way back, and the way on."""
    unit, undoing = plan.unit, plan.direction == "undo"
    lines = _ignored(plan)
    if restored.paths:
        lines.append(f"`{spell('redo' if undoing else 'undo', unit)}` reverses this.")
        if plan.kept.is_dir():
            lines.append(f"Copies of what was removed or overwritten: {plan.kept}")
            if undoing and not all(os.path.lexists(plan.restore.root / n) for n in plan.ignored):
                lines.append("If a command moved or packed the files that are gone, look there.")
    if restored.already and undoing and not restored.refused:
        lines.append(f"If they come back, as from a stash, `{spell('undo', unit)}` takes them.")
    if restored.refused and plan.named:
        lines.append(f"Fix that, and repeat `{spell(plan.direction, unit)}`.")
    elif restored.refused:
        lines.append(f"Task {unit} stays the next to {plan.direction}: fix that, and try again.")
    if restored.refused and undoing:
        fork = f"skein fork {session} --at {plan.start} --into DIR"
        lines.append(f"`{fork}` gives the files from before it.")
        if plan.earlier:
            lines.append(f"`{spell('undo', plan.earlier)}` goes past it.")
    return "\n".join(lines)


def _ignored(plan: Plan) -> list[str]:
    return beyond_reach(plan.restore.root, plan.ignored) if plan.direction == "undo" else []


def beyond_reach(root: Path, names: Sequence[str]) -> list[str]:
    """Lines about the ignored files that commands changed."""
    gone = [name for name in names if not os.path.lexists(root / name)]
    groups = {
        "These are gone, and no checkpoint holds them to bring them back": gone,
        "No checkpoint holds these, so their changes stay": [n for n in names if n not in gone],
    }
    return [f"{text}: {listed(each)}" for text, each in groups.items() if each]
