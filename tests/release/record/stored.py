"""Sessions as the release of format 1 leaves them, with workspaces, checkpoints and settings."""

from functools import partial
from pathlib import Path

import anyio

from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.slash import Dialogue
from tests.release import stored
from tests.release.reading import command
from tests.release.record.saving import enter, save_archive, save_json
from tests.release.record.sessions import SLOW, TEST, Agreeable, Priced, kill, log_in, use
from tests.release.stored import FILES, move

PATCH = [
    *(call("task", request="Make the answer 42."), move("Patch"), call("read", path="answer.txt")),
    call("edit", path="answer.txt", old="41", new="42"),
]
COMMAND = call("bash", command="mkdir made; mv old.txt made/new.txt; chmod +x run.sh")


def agent_for(steps, **options):
    return Agent(Priced(steps), yes=True, **options)


def finished():
    # Checkpoints leave the ignored file out, so only the session's blobs can bring it back.
    Path("kept.log").write_text("before\n")
    ignored = [call("read", path="kept.log"), call("write", path="kept.log", content="after\n")]
    steps = [*PATCH, COMMAND, *stored.FROM_PATCH, call("revision", request="Note it."), ignored]
    steps += [call("write", path="notes.txt", content="It is 42.\n"), "Noted."]
    with agent_for(steps, check=TEST) as agent:
        agent.run_sync("The answer is wrong.")
        agent.run_sync("Write that down.")


def interrupted():
    with agent_for([*PATCH, COMMAND, SLOW], check=TEST) as agent:
        agent.listen(lambda item: getattr(item, "kind", "") == "output" and agent.interrupt())
        agent.run_sync("The answer is wrong.")


def killed():
    """The slow command writes only an ignored file.

    Whose any other change is would follow from its change time, which no archive keeps.
    """
    kill(lambda: agent_for([*PATCH, SLOW], check=TEST).run_sync("The answer is wrong."))


def between_states():
    with agent_for([*PATCH, COMMAND, "Changed."], check=TEST, max_turns=5) as agent:
        agent.run_sync("The answer is wrong.")


def half_plan():
    items = [
        {"title": "Move the old file", "check": "test -f made/new.txt"},
        {"title": "Fix the answer", "detail": "It is 42.", "check": TEST},
        {"title": "Look it over"},
    ]
    steps = [call("submit_plan", items=items), move("Construction"), COMMAND]
    steps += [["Moved.", move("End")], "It is moved.", *PATCH[1:]]
    with agent_for(steps) as agent:
        agent.run_sync("Plan the work.", operation="plan")
        anyio.run(Dialogue(agent, None).enter, "/execute")
        agent.run_sync()


def half_document():
    sections = [{"title": title, "brief": f"About {title}."} for title in ("One", "Two", "Three")]
    outline = call("outline", path="guide.md", title="Guide", sections=sections)
    with agent_for([outline, "First."]) as agent:
        agent.run_sync("Write a guide.", operation="write_document")


def settings(place):
    log_in()
    steps = [call("bash", command="touch allowed.txt"), "Done."]
    with Agent(ScriptedModel(steps), user=Agreeable()) as agent:
        agent.run_sync("Touch it.", operation="revision")
    command("mcp", "add", "notes", "-e", "MODE=quiet", "--", "notes-server", "--stdio")
    names = ("data/auth.json", "config/config.json", "config/permissions.json", "config/mcp.json")
    return {f"settings/{name}": place / name for name in names}


def record(root):
    enter(root / "settings")
    folders, values = settings(root / "settings"), {}
    for session in (finished, interrupted, killed, between_states, half_plan, half_document):
        name = session.__name__
        enter(source := root / name)
        for path, text in FILES.items():
            Path(path).write_text(text)
        session()
        uses = {
            "opened": lambda folder, _: stored.opened(folder),
            "undone": stored.undone,
            "forked": stored.forked,
            "continued": partial(stored.continued, name),
        }
        folders[name], values[name] = source, use(source, uses)
    save_archive("stored", folders)
    save_json("stored", values)
