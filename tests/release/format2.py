"""The uses of a session of format 2, which the recorder and the tests make in the same way."""

import shutil

import skein_core
from skein_runtime import Agent, ScriptedModel
from tests.release import stored
from tests.release.reading import files

UNDO, REDO = "undo", "undo --redo"
# The last step in each direction finds nothing left to do.
STEPS = {
    "attempts": [UNDO, UNDO, UNDO, REDO, REDO, REDO],
    "taken_back": [REDO, REDO, UNDO, UNDO, UNDO, UNDO, UNDO, REDO, REDO, REDO, REDO, REDO],
}


def undone(name, folder, workspace):
    return stored.stepped(folder, workspace, STEPS.get(name, [UNDO, UNDO, REDO, REDO]))


def patched(source, folder, workspace):
    """The starting files under the session's patch, each attempt's, and the units' in turn."""

    def start(name):
        return shutil.copytree(source / "start", workspace.with_name(name), symlinks=True)

    values = {"session": stored.patched(folder.name, start("whole"))}
    for child in sorted(folder.glob("children/*")):
        values[child.name] = stored.patched(child.name, start(child.name))
    in_turn = start("in-turn")
    for unit in skein_core.load(folder).units:
        values[f"unit {unit.number}"] = stored.patched(folder.name, in_turn, "--unit", unit.number)
    return values


def continued(name, folder, workspace):
    """Going on, and then undoing across the point where the stored records end."""
    went_on = stored.continued(name, folder, workspace, strict=False)
    return went_on | {"undone": stored.stepped(folder, workspace, [UNDO, UNDO, REDO, REDO])}


def chosen(folder, workspace):
    """The files once the other attempt is applied."""
    with Agent(ScriptedModel([]), workspace, session=folder.name, yes=True, strict=False) as agent:
        agent.choose(1)
        return [agent.run_sync().outcome, files(workspace)]
