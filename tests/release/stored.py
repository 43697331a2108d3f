"""What a user can do with a stored session.

`fixtures/stored.json` holds what the release of format 1 gave, and `format2.json` that of format 2.
"""

import re
import subprocess

import skein_core
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from tests.release.reading import command, files, invoke, table, units

FILES = {"answer.txt": "41\n", "old.txt": "old\n", "run.sh": "true\n", ".gitignore": "*.log\n"}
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
NOTE = ("Leave a note.", [call("write", path="later/note.txt", content="Later.\n"), "Noted."])
# For each session: the next message, if it needs one, and the model's replies from there on.
SEQUELS = {
    "finished": ("And now?", [call("general", request="Look."), call("list"), "All is well."]),
    "interrupted": (None, FROM_PATCH),
    "killed": (None, FROM_PATCH),
    "between_states": (None, FROM_PATCH[1:]),
    "half_plan": (None, [*FROM_PATCH, move("Research"), "Nothing is left.", move("End"), "Done."]),
    "half_document": (None, ["Second.", "Third."]),
    # Those of format 2, which go on in the default protocol.
    "attempts": NOTE,
    "taken_back": NOTE,
    "hooked": NOTE,
    "mixed": NOTE,
    "contested": NOTE,
    "cut_off": (None, ["The answer is 42."]),
    "recovered": NOTE,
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


def stepped(folder, workspace, lines):
    """Each of these `skein undo` lines in turn, with its exit code and the files after it."""
    steps = []
    for line in lines:
        try:
            exit_code = invoke(*line.split(), folder.name).exit_code
        except SkeinError:
            exit_code = 2
        steps.append([line, exit_code, files(workspace)])
    return steps


def patched(session, start, *options):
    """The exit code of `skein diff`, and the files of `start` once git has applied the patch."""
    done = invoke("diff", session, *options)
    apply = ["git", "apply", "--allow-empty"]
    subprocess.run(apply, input=done.stdout_bytes, cwd=start, check=True)
    return [done.exit_code, files(start)]


def blamed(workspace):
    """For each file, who wrote each line: a label as `skein blame` prints it, or nothing."""
    labels = {}
    for name in files(workspace):
        if not name.endswith(("@", "/")):
            lines = command("blame", workspace / name.removesuffix("*")).split("\n\n")[0]
            labels[name] = re.findall(r"(?m)^(\w+ unit \d+ \w+ ~?#\d+)? +\d+  ", lines)
    return labels


def continued(name, folder, workspace, **options):
    request, steps = SEQUELS[name]
    model = ScriptedModel(steps)
    with Agent(model, workspace, session=folder.name, yes=True, **options) as agent:
        result = agent.run_sync(request)
    return {
        "result": [result.outcome, result.report],
        "calls": len(model.tapes),
        "units": units(skein_core.load(folder)),
        "files": files(workspace),
    }


def assert_it_went_on(folder, before):
    """The old records are as they were, and the old calls replay beside any new ones."""
    after = skein_core.load(folder)
    assert after.records[1 : len(before.records)] == before.records[1:]
    assert len(after.records) > len(before.records)
    assert f"{len(after.model_calls)} of {len(after.model_calls)}" in command("replay", folder)
