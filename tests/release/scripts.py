"""Scripts that walk the release's whole protocol. `fixtures/scripts.json` holds what it gave."""

from skein_core import Session
from skein_runtime import Agent, ScriptedModel, call
from tests.release.reading import files, table, units

COLUMNS = ("unit", "operation", "state", "call", "tool", "subject", "status")
TEST = "grep -qx 42 answer.txt"
READ = call("read", path="answer.txt")
FIX = call("edit", path="answer.txt", old="41", new="42")


def move(state, **more):
    return call("move", state=state, goal=f"Do the work of {state}.", **more)


# For each: the agent's options, the operation, and the model's replies.
SCRIPTS = {
    "task": (
        {"check": TEST},
        None,
        [
            *(call("task", request="Make it 42."), move("Research"), READ, "It is 41."),
            *(move("Patch"), FIX, "Changed it.", move("Verification"), READ, "It holds."),
            *(move("End"), "The answer is 42."),
        ],
    ),
    "task with stops beside its moves and a check of its own": (
        {},
        "task",
        [
            *(move("Construction"), call("write", path="new.txt", content="new\n")),
            *(["Built it.", move("End", check="test -s new.txt")], "There is a new file."),
        ],
    ),
    "task that the check sends back": (
        {"check": TEST},
        "task",
        [
            *(move("Patch"), ["Nothing to do.", move("Verification")], READ, FIX),
            *(["Now it is fixed.", move("Verification")], ["It holds.", move("End")], "Fixed."),
        ],
    ),
    "task that claims a pass": (
        {"check": TEST},
        "task",
        [move("Patch"), *[["All tests pass.", move("Verification")]] * 5, "All tests pass."],
    ),
    "task with calls out of place": (
        {},
        "task",
        [
            *(READ, move("Research"), READ, FIX, move("Patch"), ["Seen.", move("Verification")]),
            *([READ, move("End")], ["Seen.", move("End")], READ, "It is 41."),
        ],
    ),
    "task whose script runs out": ({}, "task", [move("Patch"), READ, FIX]),
    "respond": ({}, None, [call("respond", text="Hello.")]),
    "general": ({}, None, [call("general", request="What is it?"), READ, FIX, "It is 41."]),
    "general that escalates": (
        {},
        "general",
        [
            *(READ, call("escalate", reason="It is 41, and must change."), move("Patch"), READ),
            *(FIX, ["Changed.", move("Verification", check=TEST)], ["Holds.", move("End")], "42."),
        ],
    ),
    "plan": (
        {},
        None,
        [
            *(call("plan", request="Plan the fix."), READ, "Text is no plan."),
            call("submit_plan", items=[{"title": "Fix", "detail": "To 42.", "check": TEST}]),
        ],
    ),
    "write_document": (
        {},
        None,
        [
            *(call("write_document", request="Write a guide."), READ),
            call("outline", path="guide.md", title="G", sections=[{"title": "A"}, {"title": "B"}]),
            *("First.", "Second."),
        ],
    ),
}


def play(name, workspace, **more):
    options, operation, steps = SCRIPTS[name]
    (workspace / "answer.txt").write_text("41\n")
    model = ScriptedModel(steps)
    with Agent(model, workspace, yes=True, **options, **more) as agent:
        result = agent.run_sync("See to the answer.", operation=operation)
    session, receipt = Session(agent.records), result.receipt
    return {
        "result": [result.outcome, result.report],
        "receipt": [receipt.check and [receipt.check.command, receipt.check.by], receipt.exit_code],
        "calls": len(model.tapes),
        "units": units(session),
        "tools": table(session.tools(), COLUMNS),
        "files": files(workspace),
    }
