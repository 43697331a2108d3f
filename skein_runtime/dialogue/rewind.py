"""/rewind: going back to just before a message, in the conversation, the files or both.

The files go back by undoing units, and the conversation by a fork, so both can be had again.
"""

from attrs import define, field

from skein_core import events as e
from skein_core import prompts
from skein_core.analysis.attempt_table import as_typed
from skein_core.analysis.text import counted
from skein_core.clips import listing, one_line
from skein_runtime import restoring
from skein_runtime.agent import Agent
from skein_runtime.dialogue.sessions import go_over, record_name
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.dialogue.undoing import files_to_keep
from skein_runtime.errors import SkeinError
from skein_runtime.history.fork import fork
from skein_runtime.history.ledger import Ledger, Work
from skein_runtime.history.wording import BY_COMMANDS, beyond_reach, listed

SCOPES = {
    "both": "Both: the conversation and the files",
    "conversation": "The conversation only; the files stay as they are",
    "files": "The files only; the conversation stays",
}
USAGE = "/rewind N both|conversation|files goes back to just before message N."


@define
class _Undone:
    """What came of taking back the files."""

    units: list[int] = field(factory=list)
    refused: dict[str, str] = field(factory=dict)  # the reason, by path
    notes: list[str] = field(factory=list)


async def rewind(dialogue: Dialogue, argument: str) -> Response:
    agent = dialogue.agent
    await restoring.wind_up_after_crash(agent.engine)
    # A message that steered a unit has no checkpoint of its own to go back to.
    said = [
        record for record in agent.records if isinstance(record, e.UserSaid) and not record.unit
    ]
    if not (messages := {str(number): each for number, each in enumerate(said, 1)}):
        raise SkeinError("Nothing has been said in this session, so there is nothing to rewind.")
    number, scope = [*argument.lower().split(maxsplit=1), "", ""][:2]
    if not number:
        rows = _rows(agent, messages)
        if not dialogue.choose:
            return Response("\n".join([*rows.values(), USAGE]))
        newest_first = dict(reversed(rows.items()))
        note = "Go back to just before which message? Type to narrow the list."
        if not (number := await dialogue.choose("Rewind", note, newest_first) or ""):
            return Response()
    if not (message := messages.get(number)):
        raise SkeinError(f"There is no message {one_line(number, 20)}. /rewind lists them.")
    works = _works_after(agent, message)
    if not (scope := scope or await _ask_scope(dialogue, message, works)):
        return Response()
    if scope not in SCOPES:
        raise SkeinError(f"Say what goes back: {USAGE}")
    return await _carry_out(dialogue, number, message, scope, works)


def _rows(agent: Agent, messages: dict[str, e.UserSaid]) -> dict[str, str]:
    """Each message, with how many files have changed since."""
    works, rows, paths = _open_works(agent), {}, set[str]()
    for number, message in reversed(messages.items()):
        while works and _ends_after(works[-1], message):
            paths.update(_paths([works.pop()]))
        files = counted(len(paths), "file") if paths else "no files"
        rows[number] = f"{number:>3}  {files:>9}  {one_line(as_typed(message), 100)}"
    return dict(reversed(rows.items()))


async def _ask_scope(dialogue: Dialogue, message: e.UserSaid, works: list[Work]) -> str:
    if not works:
        return "conversation"
    if not dialogue.choose:
        raise SkeinError(f"Files have changed since, so say what goes back: {USAGE}")
    changed = f"Changed since: {listed(_paths(works))}" if _paths(works) else ""
    note = f"Before: {one_line(as_typed(message), 200)}\n{changed}".strip()
    return await dialogue.choose("What goes back?", note, SCOPES) or ""


async def _carry_out(
    dialogue: Dialogue, number: str, message: e.UserSaid, scope: str, works: list[Work]
) -> Response:
    agent, undone = dialogue.agent, _Undone()
    if scope != "conversation":
        if (left_out := await _files_to_keep(dialogue, number, works)) is None:
            return Response("Nothing was rewound.")
        undone = await _undo(agent, message, works, left_out)
    if undone.refused:
        lines = [f"Refused {listed([path])}: {why}" for path, why in undone.refused.items()]
        lines.append(f"The conversation stays. Mend that, and repeat /rewind {number} {scope}.")
        if scope == "both":
            lines.append(f"/rewind {number} conversation goes back with the files as they are.")
        return Response("\n".join(undone.notes + lines))
    kept = _paths(_works_after(agent, message))
    kept_lines = [f"Left as they are: {listed(kept)}"] if kept else []
    if scope == "files":
        done = f"The agent's changes since message {number} are taken back. "
        done += "/redo brings them back, a task at a time."
        nothing = f"No change by the agent since message {number} is left to take back."
        return Response("\n".join([done if undone.units else nothing, *kept_lines, *undone.notes]))

    original = agent.session
    await _fork_before(agent, message, kept)
    what = "conversation and the files are" if undone.units else "conversation is"
    lines = [f"The {what} back before message {number}, in session {agent.session}."]
    lines += kept_lines
    way_back = f"/resume {original} has all that followed"
    lines.append(f"{way_back}, and /redo there the files." if undone.units else f"{way_back}.")
    return Response("\n".join(lines + undone.notes), "redraw", draft=as_typed(message))


async def _files_to_keep(dialogue: Dialogue, number: str, works: list[Work]) -> set[str] | None:
    """Every undo is planned first, so that one that is impossible stops them all."""
    agent, marked = dialogue.agent, set[str]()
    for work in filter(_has_files, works):
        marked |= (await restoring.plan(agent.engine, "undo", work.unit)).by_commands
    if not marked:
        return set()
    rows = [f"  {'~' if path in marked else ' '} {listed([path])}" for path in _paths(works)]
    details = "\n".join(["These go back to how they were, or are removed:", *rows, BY_COMMANDS])
    question = f"Take back the changes since message {number}?"
    return await files_to_keep(dialogue, question, details, _paths(works))


async def _undo(agent: Agent, message: e.UserSaid, works: list[Work], kept: set[str]) -> _Undone:
    undone = _Undone()
    for work in filter(_has_files, reversed(Ledger(agent.records).works)):
        if not _ends_after(work, message):
            continue
        try:
            plan = await restoring.plan(agent.engine, "undo", work.unit)
        except SkeinError:
            if work.undone:  # and its changes have not come back
                continue
            raise
        rest = restoring.without(plan, kept)
        if (is_partial := rest != plan) and not (rest.restore.moves or rest.refused):
            continue
        restored = restoring.restore(agent.engine, rest, is_partial)
        undone.units += [work.unit] if restored.paths else []
        undone.refused = restored.refused | undone.refused  # the latest unit's reason is the cause
        if (first := work.steps[0].end) and first.seq < message.seq:
            undone.notes.append(f"Task {work.unit} began before that, and is taken back whole.")
    ignored = {path for work in works for s in work.steps if s.end for path in s.end.ignored}
    undone.notes += beyond_reach(agent.root, sorted(ignored.difference(_paths(works))))
    return undone


async def _fork_before(agent: Agent, message: e.UserSaid, kept: list[str]) -> None:
    """The fork takes the session's name, and learns how the files differ from what it knows."""
    since, name = agent.records[message.seq :], agent.state.config.name
    made = await fork(agent.folder, message.seq - 1)
    first = next(record.text for record in agent.records if isinstance(record, e.UserSaid))
    record_name(agent, f"Before /rewind: {one_line(name or first, 40)}")
    go_over(agent, made.session, name)
    news: list[e.Record] = [
        r for r in since if isinstance(r, e.Restored) and r.target <= agent.state.units
    ]
    if kept and agent.state.unit:
        news.append(e.Prompted({"rewind": prompts.REWOUND.format(paths=listing(tuple(kept)))}))
    agent.engine.append(*news)


def _open_works(agent: Agent) -> list[Work]:
    return [work for work in Ledger(agent.records).works if not work.undone]


def _works_after(agent: Agent, message: e.UserSaid) -> list[Work]:
    return [work for work in _open_works(agent) if _ends_after(work, message)]


def _ends_after(work: Work, message: e.UserSaid) -> bool:
    end = work.steps[-1].end
    return end is None or end.seq > message.seq


def _has_files(work: Work) -> bool:
    """False where it is known to have changed only ignored files."""
    return any(not (step.end and step.end.commit) or step.end.changed for step in work.steps)


def _paths(works: list[Work]) -> list[str]:
    ends = ((work, step.end) for work in works for step in work.steps if step.end)
    return sorted({p for work, end in ends for p in end.changed if p not in work.taken_back})
