"""/undo and /redo, and the question that lets the user leave files out."""

from collections.abc import Sequence

from skein_core import events as e
from skein_core.analysis.text import counted
from skein_runtime import restoring
from skein_runtime.agent import Agent
from skein_runtime.dialogue.diffing import unit_number
from skein_runtime.dialogue.slash import Confirm, Dialogue, Response
from skein_runtime.history import wording
from skein_runtime.history.undo import Plan

CAN_LEAVE_OUT = "Answer no to leave some files out, or to undo nothing."


async def undo(dialogue: Dialogue, argument: str) -> Response:
    engine = dialogue.agent.engine
    plan = await restoring.plan(engine, "undo", unit_number("undo", argument))
    paths, kept = plan.preview().paths, set[str]()
    if plan.by_commands.intersection(paths):
        question, details = f"Undo task {plan.unit}?", wording.proposal(plan)
        if (answer := await files_to_keep(dialogue, question, details, paths)) is None:
            return Response("Nothing was undone.")
        kept = answer
    restored = restoring.restore(engine, restoring.without(plan, kept), partial=bool(kept))
    lines = [_outcome(dialogue.agent, plan, restored)]
    if kept:
        lines.append(f"Left as they are: {wording.listed(sorted(kept))}")
        past = f" `/undo {plan.earlier}` takes back the task before." if plan.earlier else ""
        lines.append(f"`/undo {plan.unit}` takes those back too.{past}")
    return Response("\n".join(lines))


async def redo(dialogue: Dialogue, argument: str) -> Response:
    engine = dialogue.agent.engine
    plan = await restoring.plan(engine, "redo", unit_number("redo", argument))
    return Response(_outcome(dialogue.agent, plan, restoring.restore(engine, plan)))


def _outcome(agent: Agent, plan: Plan, restored: e.Restored) -> str:
    text = wording.afterword(plan, restored, agent.session, "/{} {}".format)
    is_stuck = restored.refused and not restored.paths  # so there is no record to show it
    return f"{wording.nothing_moved(restored)}\n{text}".rstrip() if is_stuck else text


async def files_to_keep(
    dialogue: Dialogue, question: str, details: str, paths: Sequence[str]
) -> set[str] | None:
    """Those of `paths` that the user leaves out of an undo. None if nothing is to be undone."""
    if not dialogue.confirm:
        return set()
    if len(paths) < 2:
        return set() if await dialogue.confirm(question, details) else None
    if dialogue.confirm_files:
        labels = {path: wording.listed([path]) for path in paths}
        undone = await dialogue.confirm_files(question, details, labels)
        return set(paths).difference(undone) if undone else None
    if await dialogue.confirm(question, f"{details}\n{CAN_LEAVE_OUT}"):
        return set()
    return await _ask_for_each(dialogue.confirm, paths)


async def _ask_for_each(confirm: Confirm, paths: Sequence[str]) -> set[str] | None:
    if not await confirm("Choose file by file?", "Otherwise nothing is undone."):
        return None
    undone = [
        path
        for number, path in enumerate(paths, 1)
        if await confirm(f"Undo {wording.listed([path])}?", f"File {number} of {len(paths)}")
    ]
    # Ctrl-C reads as a no to one file, so the user needs a last chance to call it all off.
    if undone and await confirm(f"Undo {counted(len(undone), 'file')}?", wording.listed(undone)):
        return set(paths).difference(undone)
    return None
