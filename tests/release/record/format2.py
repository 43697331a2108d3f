"""Sessions as the release of format 2 leaves them, in the default protocol, and its settings.

Each folder of the archive holds the workspace, its files at the start, and Skein's own folders.
"""

import json
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import anyio

from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.dialogue.slash import Dialogue
from tests.release import format2, stored
from tests.release.reading import command, write
from tests.release.record.saving import enter, save_archive, save_json
from tests.release.record.sessions import SLOW, TEST, Agreeable, Priced, kill, log_in, use

FILES = stored.FILES | {"notes.txt": "one\ntwo\nthree\n", ".gitignore": "*.log\ninbox/\n"}
FIX = [call("read", path="answer.txt"), call("edit", path="answer.txt", old="41", new="42")]
HOOKS = {
    "UserPromptSubmit": "echo Mind the notes.",
    "PreToolUse": "! grep -q forbidden || { echo Not that file. >&2; exit 2; }",
    "PostToolUse": "sh .claude/hooks/stamp.sh",
    "Stop": "true",
}
SET_UP = {
    ".skein/config.toml": f"""check = "{TEST}"

[[after_edit]]
files = ["notes.txt", "later/*"]
run = "sed -i s/^/-/ {{file}}"
""",
    ".claude/hooks/stamp.sh": "echo edited >> stamps.txt\n",
    ".claude/settings.json": json.dumps(
        {
            "hooks": {
                event: [{"matcher": "Edit|Write", "hooks": [{"type": "command", "command": line}]}]
                for event, line in HOOKS.items()
            }
        }
    ),
}


def bash(line):
    return call("bash", command=line)


def edit(path, old, new):
    return [call("read", path=path), call("edit", path=path, old=old, new=new)]


def start(more=None):
    write(Path.cwd(), FILES | (more or {}))
    shutil.copytree(".", "../start")


def talk(steps, *lines, **options):
    """Type the lines into a dialogue."""
    model = Priced(steps)

    async def converse():
        async with Agent(model, yes=True, strict=False, **options) as agent:
            for line in lines:
                if (await Dialogue(agent, None).enter(line)).then == "work":
                    await agent.run()

    anyio.run(converse)
    assert len(model.tapes) == len(steps), f"{len(model.tapes)} calls for {len(steps)} replies"


def attempts():
    """The first wins by its smaller change, and then the second is chosen."""
    start()
    first = Priced([*FIX, bash("rm old.txt"), "Fixed."])
    made = call("write", path="docs/why.txt", content="It was\none short.\n")
    second = Priced([bash("echo 42 > answer.txt; chmod +x run.sh"), made, "Fixed, with a note."])
    lines = "/attempts 2 The answer is wrong.", "/choose 2"
    talk([], *lines, check=TEST, attempt_models=[first, second])


def taken_back():
    """Unit 1 loses one file to /revert, 2 is undone and redone, 3 stands, and 4 stays undone."""
    start()
    steps = [*FIX, bash("rm old.txt"), "Fixed.", *edit("notes.txt", "one", "ONE"), "Raised."]
    steps += [bash("sed -i s/three/THREE/ notes.txt"), "Raised."]
    steps += [call("write", path="extra.txt", content="extra\n"), "Added."]
    lines = ["The answer is wrong.", "Raise one.", "/undo", "/redo", "Raise three."]
    talk(steps, *lines, "/revert old.txt", "Add a file.", "/undo", check=TEST)


def hooked():
    start(SET_UP)
    command("trust", "--yes")
    refused = call("write", path="forbidden.txt", content="no\n")
    talk([*FIX, refused, *edit("notes.txt", "two", "2"), "Fixed."], "The answer is wrong.")


def mixed():
    """In a repository. The check writes a file too."""
    start({"kept.log": "before\n", "gone/a.txt": "a\n", "gone/b.txt": "b\n"})
    git = ["git", "-c", "user.name=User", "-c", "user.email=user@example.com"]
    for words in ("init -q --template= -b main", "add -A", "commit -qm Start"):
        subprocess.run([*git, *words.split()], check=True)
    steps = [*FIX, call("write", path="deep/er/new.txt", content="new\nlines\n")]
    steps += [call("read", path="kept.log"), call("write", path="kept.log", content="after\n")]
    steps += [bash("sed -i s/two/2/ notes.txt"), *edit("notes.txt", "three", "3")]
    steps += [bash("mkdir made; mv old.txt made/moved.txt; chmod +x run.sh")]
    steps += [bash("ln -s answer.txt link; rm -r gone; echo more >> deep/er/new.txt"), "Done."]
    talk(steps, "Tidy up.", check=f"{TEST} && echo passed > result.txt")


def contested():
    """The user saves a file that the agent has edited, and one that it never touches."""
    start({"inbox/letter.txt": "The only copy.\n"})
    os.utime("inbox/letter.txt", (1e9, 1e9))

    def save(tape):
        time.sleep(0.1)  # the release tells whose a change is by its time
        write(Path.cwd(), {"notes.txt": "ONE\ntwo\nthree\nmine\n", "old.txt": "mine\n"})
        time.sleep(0.1)
        return call("read", path="answer.txt")

    steps = [bash("mv inbox/letter.txt letter.txt"), *edit("notes.txt", "one", "ONE")]
    talk([*steps, save, FIX[1], "Done."], "File the letter.", check=TEST)


def cut_off():
    """The slow command writes only an ignored file.

    Whose any other change is would follow from its change time, which no archive keeps.
    """
    start()
    kill(lambda: talk([*FIX, SLOW], "The answer is wrong.", check=TEST))


def recovered():
    """Killed in a command that has changed files, which the release sorts out as it goes on."""
    start()
    slow = bash("sed -i s/two/2/ notes.txt; rm old.txt; echo ran >> slow.log; sleep 60")
    kill(lambda: talk([*FIX, slow], "The answer is wrong.", check=TEST))
    talk(["The answer is 42."], "/resume", session="last")


def settings(place):
    log_in()
    servers = {"mcpServers": {"local": {"command": "local-server", "args": ["--stdio"]}}}
    steps = [bash("touch allowed.txt"), "Done."]
    with Agent(ScriptedModel(steps), user=Agreeable(), strict=False) as agent:
        agent.run_sync("Touch it.", operation="revision")
    Path("allowed.txt").unlink()
    write(Path.cwd(), SET_UP | {".mcp.json": json.dumps(servers)})
    command("trust", "--yes")
    command("mcp", "add", "notes", "-e", "MODE=quiet", "--", "notes-server", "--stdio")
    return {
        f"{place.name}/{name}": place / name for name in ("data/auth.json", "config", "workspace")
    }


def record(root):
    enter(root / "settings")
    folders, values = settings(root / "settings"), {}
    for session in (attempts, taken_back, hooked, mixed, contested, cut_off, recovered):
        name = session.__name__
        enter(source := root / name)
        session()
        uses = {
            "opened": lambda folder, _: stored.opened(folder),
            "undone": partial(format2.undone, name),
            "forked": stored.forked,
            "patched": partial(format2.patched, source),
            "blamed": lambda _, workspace: stored.blamed(workspace),
            "continued": partial(format2.continued, name),
        }
        if session is attempts:
            uses["chosen"] = format2.chosen
        folders[name], values[name] = source, use(source, uses)
    save_archive("format2", folders)
    save_json("format2", values)
