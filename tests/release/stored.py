"""What a user can do with a stored session. `fixtures/stored.json` holds what the release gave."""

import skein_core
from skein_runtime import Agent, ScriptedModel, call
from tests.release.reading import command, files, table, units

EVERY_ROW = "session unit operation state seq at"
TOKENS = "input_tokens cached_tokens output_tokens cost seconds"
COLUMNS = {
    "calls": f"{EVERY_ROW} call provider model status size {TOKENS}",
    "tools": f"{EVERY_ROW} call tool subject status size seconds",
    "states": f"{EVERY_ROW} goal stop calls tools {TOKENS}",
}


def move(state):
    return call("move", state=state)


FROM_PATCH = ["Changed.", move("Verification"), "It holds.", move("End"), "The answer is 42."]
# For each session: the next message, if it needs one, and the model's replies from there on.
SEQUELS = {
    "finished": ("And now?", [call("general", request="Look."), call("list"), "All is well."]),
    "interrupted": (None, FROM_PATCH),
    "killed": (None, FROM_PATCH),
    "between_states": (None, FROM_PATCH[1:]),
    "half_plan": (None, [*FROM_PATCH, move("Research"), "Nothing is left.", move("End"), "Done."]),
    "half_document": (None, ["Second.", "Third."]),
}


def opened(folder):
    session = skein_core.load(folder)
    rows = {name: table(getattr(session, name)(), COLUMNS[name].split()) for name in COLUMNS}
    receipts = [str(unit.receipt) for unit in session.units]
    return {"units": units(session), "receipts": receipts, **rows}


def undone(folder, workspace):
    """The files after each undo, back to the first change, and then after each redo."""
    count = max(1, sum(bool(unit.changed) for unit in skein_core.load(folder).units))
    steps = []
    for words in [["undo"]] * count + [["undo", "--redo"]] * count:
        command(*words, folder.name)
        steps.append(files(workspace))
    return steps


def forked(folder, workspace):
    """The files that a fork gets at the first model call of each unit, and at the end."""
    session = skein_core.load(folder)
    firsts = {row["unit"]: row["seq"] for row in reversed(session.calls()) if row["unit"]}
    steps = []
    for seq in (*sorted(firsts.values()), len(session.records)):
        into = workspace.with_name(f"fork-{seq}")
        command("replay", command("fork", folder.name, "--at", seq, "--into", into).strip())
        steps.append(files(into))
    return steps


def continued(name, folder, workspace):
    request, steps = SEQUELS[name]
    model = ScriptedModel(steps)
    with Agent(model, workspace, session=folder.name, yes=True) as agent:
        result = agent.run_sync(request)
    return {
        "result": [result.outcome, result.report],
        "calls": len(model.tapes),
        "units": units(skein_core.load(folder)),
        "files": files(workspace),
    }
