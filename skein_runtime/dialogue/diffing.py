"""/diff and /revert: the session's changes, and taking back those to one file."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from attrs import evolve, frozen

from skein_core.analysis.text import counted
from skein_core.journal.codec import journal_path
from skein_runtime import restoring
from skein_runtime.agent import Agent
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.history.change_set import ChangeSet, FileChange
from skein_runtime.history.diff import for_people
from skein_runtime.history.ledger import Direction
from skein_runtime.history.restore import same
from skein_runtime.history.undo import Plan
from skein_runtime.shell.output import visible

# In lines there is no scrolling from file to file, so past these the files are only named.
MAX_LINES, MAX_FILES = 2_000, 100
BY_A_COMMAND = "It changed while a command ran. If you saved it meanwhile, that goes back too."


def summary(changes: ChangeSet) -> str:
    whose = f"Task {changes.unit}" if changes.unit else "This session"
    if not changes.files:
        return f"{whose} has changed no file."
    kinds = Counter(map(fate, changes.files))
    counts = (f"{kinds[k]:,} {k}" for k in ("changed", "new", "deleted", "taken back") if kinds[k])
    return f"{whose}, {counted(len(changes.files), 'file')}: {', '.join(counts)}"


def fate(file: FileChange) -> str:
    return "taken back" if file.taken_back else file.how


def shown_name(file: FileChange) -> str:
    """On one line, or it could pass for further rows."""
    return visible(file.name).replace("\n", r"\n")


def unit_number(command: str, argument: str) -> int | None:
    if argument and not re.fullmatch("[0-9]{1,9}", argument):
        raise SkeinError(f"Usage: /{command} [N], where N is a task's number. /tasks lists them.")
    return int(argument) if argument else None


async def diff(dialogue: Dialogue, argument: str) -> Response:
    agent = dialogue.agent
    changes = await restoring.changes(agent.engine, unit_number("diff", argument))
    unit = f" --unit {changes.unit}" if changes.unit else ""
    lines = await diff_lines(agent, changes, f"skein diff {agent.session}{unit}")
    return Response("\n".join([summary(changes), *lines]), is_diff=bool(changes.files))


async def diff_lines(agent: Agent, changes: ChangeSet, command: str) -> list[str]:
    """Each file under its name. `command` prints what there is no room for."""
    lines, unshown, secrets = list[str](), False, agent.engine.workspace.secrets
    for number, file in enumerate(changes.files):
        lines += ["", f"{fate(file).capitalize()}: {shown_name(file)}"][unshown:]
        if not (unshown or file.taken_back):
            rows = (await for_people(changes, file, secrets)).split("\n")[:-1]
            room = max(MAX_LINES - len(lines), 0) if number < MAX_FILES else 0
            lines, unshown = lines + rows[:room], len(rows) > room
    if unshown:
        lines.append(f"[Cut short. `{command}` prints all of it.]")
    return lines


async def revert(dialogue: Dialogue, path: str) -> Response:
    agent, root = dialogue.agent, dialogue.agent.root
    typed = {path, path.removeprefix("@").strip('"')}  # as completion writes it
    places = {journal_path(os.path.normpath(root / each)) for each in typed}
    files = (await restoring.changes(agent.engine, None)).files
    file = next((f for f in files if journal_path(str(root / f.path)) in places), None)
    if file is None or file.taken_back:
        raise SkeinError(f"The agent has no change to {path} to take back. /diff lists its files.")
    reversal = await Reversal.of(agent, file)
    ask = dialogue.confirm if reversal.by_a_command else None
    if ask and not await ask(reversal.question, BY_A_COMMAND):
        return Response("Nothing was taken back.")
    return Response(reversal.carry_out())


@frozen
class Reversal:
    """An undo of one file, through each unit that changed it. Or the redo, if it is taken back."""

    _agent: Agent
    _file: FileChange
    _plans: Sequence[tuple[Plan, bool]]  # each with whether it leaves other files of its unit

    @classmethod
    async def of(cls, agent: Agent, file: FileChange) -> "Reversal":
        """It changes nothing yet, and raises `SkeinError` unless the file can go all the way."""
        if agent.working:
            raise SkeinError("That has to wait while a task runs.")
        direction: Direction = "redo" if file.taken_back else "undo"
        plans = []
        for unit in file.units if file.taken_back else reversed(file.units):
            whole = await restoring.plan(agent.engine, direction, unit)
            moves = [move for move in whole.restore.moves if journal_path(move.path) == file.name]
            if file.name in whole.refused:
                raise _refusal(file, whole.refused[file.name])
            if not moves:
                raise _refusal(file, file.withheld or f"the next /{direction} {unit} lacks it")
            partial = bool(whole.refused) or moves != whole.restore.moves
            restore = evolve(whole.restore, moves=moves)
            plans.append((evolve(whole, restore=restore, refused={}), partial))
        if why := plans[0][0].preview().refused.get(file.name):
            raise _refusal(file, why)
        for (one, _), (other, _) in pairwise(plans):
            if not same(one.restore.moves[0].to, other.restore.moves[0].expected):
                raise _refusal(
                    file,
                    f"somebody else changed it between tasks {min(one.unit, other.unit)} and "
                    f"{max(one.unit, other.unit)}. `/{direction} {one.unit}` goes only that far",
                )
        return cls(agent, file, plans)

    @property
    def question(self) -> str:
        verb = "Bring" if self._file.taken_back else "Take"
        return f"{verb} back the changes to {shown_name(self._file)}?"

    @property
    def by_a_command(self) -> bool:
        watched = any(self._file.name in plan.by_commands for plan, _ in self._plans)
        return watched and not self._file.taken_back

    def carry_out(self) -> str:
        """Returns where the copy is of what it replaced, if it replaced anything."""
        for plan, partial in self._plans:
            restored = restoring.restore(self._agent.engine, plan, partial)
            if why := restored.refused.get(self._file.name):
                raise _refusal(self._file, why)
        kept = self._plans[0][0].kept
        return f"A copy of the file as it was is in {kept}" if kept.is_dir() else ""


def _done(file: FileChange) -> str:
    return "brought back" if file.taken_back else "taken back"


def _refusal(file: FileChange, why: str) -> SkeinError:
    return SkeinError(f"{shown_name(file)} cannot be {_done(file)}: {why}.")
