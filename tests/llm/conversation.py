"""One session that holds everything which could upset a provider."""

import base64

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent
from tests.llm.vendors.base import Turn
from tests.llm.wire import KEY

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
STEERING = "Keep the file's final newline."


def reads(*names):
    return tuple(("read", {"path": name}) for name in names)


async def converse(vendor, url, transport, workspace):
    """Three messages, the last two after a resume. Returns the session's records."""
    (workspace / "shot.png").write_bytes(PIXEL)
    (workspace / "notes.txt").write_text("old\n")
    for name in "abcdefghij":
        (workspace / name).write_text("".join(f"{name} line {n} {'.' * 40}\n" for n in range(180)))

    def opened(model, session=None):
        name = vendor.MODELS[model]
        to = Connection(vendor.PROVIDER, name, url, KEY, transport, window=32_000)
        return Agent(connect(to), workspace, session=session, yes=True)

    def script(*turns):
        for turn in turns:
            turn.thought = f"Thought {len(vendor.served) + len(vendor.script) + 1}."
            vendor.script.append(turn)

    def after_result(agent, subject, act):
        agent.listen(lambda r: isinstance(r, e.Observed) and r.subject == subject and act())

    async with opened(0) as agent:
        after_result(agent, "notes.txt", once(lambda: agent.steer(STEERING)))
        script(
            Turn("Let me look.", reads("notes.txt", "shot.png")),
            Turn(calls=reads("a", "b")),
            Turn(calls=reads("c", "d")),
            Turn(calls=(("write", {"path": "notes.txt", "content": "new\n"}),)),
            Turn("The notes now match."),
        )
        await agent.run("Make notes.txt match @shot.png")
    async with opened(0, agent.session) as agent:
        after_result(agent, "j", agent.interrupt)
        script(*(Turn(calls=reads(*pair)) for pair in ("ab", "cd", "ef", "gh", "ab", "ij")))
        assert (await agent.run("Which file is the longest?")).outcome == "interrupted"
    async with opened(1, agent.session) as agent:
        script(Turn(calls=reads("notes.txt")), Turn("They are all alike."))
        assert (await agent.run()).report == "They are all alike."
    async with opened(1, agent.session) as agent:
        script(Turn(calls=reads("notes.txt")), Turn("They say: new."))
        assert (await agent.run("What do the notes say?")).report == "They say: new."
    assert not vendor.script
    return agent.records


def once(act):
    pending = [act]
    return lambda: pending and pending.pop()()


def replies_and_rewrites(records):
    """Each reply, with whether the tape was rewritten since the one before."""
    rewritten, model = True, None
    for record in records:
        rewritten |= isinstance(record, e.Collapsed | e.Evicted)
        if isinstance(record, e.ModelReplied):
            yield record, rewritten or record.model != model
            rewritten, model = False, record.model
