"""Sessions whose tapes depend on every constant of layout 1. `test_tapes.py` names any missed.

Most texts are one long line, since a clip that can move to a line's end hides small changes.
"""

import string
from pathlib import Path

import anyio
from attrs import evolve

from skein_core import events as e
from skein_runtime import Agent, ModelError, ScriptedModel, call, tool
from skein_runtime.slash import Dialogue
from tests.release.record.saving import enter, save_archive

SMALL, LIMIT = 7_000, 2_800  # a window, and the longest result that it shows whole
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


def long(size):
    return ("0123456789" * (size // 10 + 1))[:size]


def echo(text: str) -> str:
    """Give the text back."""
    return text


def page(number: int) -> str:
    """A long text whose line ends stand just inside or outside the reach of a clip."""
    size = LIMIT * 17 // 16
    start, end = size // 2, 6_000 - (size - size // 2)
    line_ends = [
        [],
        [start * 3 // 4, end + size // 8 - 1],
        [start * 3 // 4 - 1, end + size // 8],
        [399, 799, 1_299],
        [400, 801, 1_298, 1_299],
    ][number]
    return "".join("\n" if at in line_ends else c for at, c in enumerate(long(6_000)))


def move(state, **more):
    return call("move", state=state, **more)


def refuse(tape):
    raise ModelError("rejected", "The provider refuses the request.")


def fail(tape):
    raise ModelError("unavailable", "The provider is down.")


def overflow(tape):
    raise ModelError("overflow", "The request is too long.", 3_000)


class User:
    async def approve(self, question):
        return e.ApprovalAnswered("once")

    async def answer(self, question):
        return "The blue one."


class Blind(ScriptedModel):
    async def info(self):
        return evolve(await super().info(), name="blind", sees_images=False)


def talk(steps, *lines, window=SMALL, model=ScriptedModel, **options):
    """Type the lines into a dialogue.

    A line may be (operation, request), and a step may be (reply, a message sent meanwhile).
    """
    left = list(steps)

    def step(tape):
        reply = left.pop(0)
        if isinstance(reply, tuple):
            agent.steer(reply[1])
            return reply[0]
        return reply(tape) if callable(reply) else reply

    async def converse():
        async with agent:
            for line in lines:
                if isinstance(line, tuple):
                    await agent.run(line[1], operation=line[0])
                elif (await Dialogue(agent, None).enter(line)).then == "work":
                    await agent.run()

    tools = [tool(echo, reads_only=True), tool(page, reads_only=True)]
    scripted = model([step] * len(steps), window=window)
    agent = Agent(scripted, tools=tools, yes=True, user=User(), **options)
    anyio.run(converse)
    assert not left, f"{len(left)} replies were not asked for"
    return agent.folder


def clips():
    pages = [step for n in range(5) for step in (call("page", number=n), "Seen.")]
    return talk(pages, *[("general", f"Look at page {n}.") for n in range(5)])


def large_window():
    steps = [call("echo", text=long(17_100)), long(1_600), "Short.", "Short again."]
    return talk(steps, *[("general", "Look.")] * 3, window=128_000)


def instructions():
    Path("AGENTS.md").write_text(long(4 * LIMIT + 100))
    return talk(["Seen."], ("general", "Look."))


def attachments():
    Path("deep").mkdir()
    Path("deep/AGENTS.md").write_text(long(2 * LIMIT + 100))
    Path("deep/note.txt").write_text("A note.\n")
    Path("long.txt").write_text(long(2 * LIMIT + 100))
    Path("dot.png").write_bytes(PNG)
    looks = [call("read", path="dot.png"), call("read", path="deep/note.txt")]
    steps = [call("general", request="Look."), "Seen."]
    steps += [move("Research"), looks, (call("ask", question="Which?"), "Mind @dot.png too.")]
    steps += ["I will.", ["Found.", move("Patch")], call("ask", question="Sure?")]
    steps += [["Left.", move("Verification")], ["Holds.", move("End")], "Reported."]
    return talk(steps, "Look at @long.txt and @dot.png", ("task", "Look deeper."))


def calls():
    """Names and ids with each character, and what another model may not be shown of a reply."""
    Path("dot.png").write_bytes(PNG)
    marks = [*string.punctuation, " ", "é", "A", "Z", "a", "z", "0", "9"]
    odd = [e.Call(f"n{mark}", "{}", f"i{mark}") for mark in marks]
    odd += [e.Call(name) for name in ("", "n", "n" * 64, "n" * 65)]
    own = (
        e.Call("echo", ' {"text": "a"} ', "same", {"signature": "abc"}),
        e.Call("echo", '{"text": ', "same"),
        e.Call("read", '{"path": "dot.png"}', "i"),
    )

    def collide(tape):  # with the id that Skein will make up for this reply's second call
        seq = int(tape.messages[-2].text.split()[0].lstrip("#")) + 1
        return [e.Call("n", "{}", f"s{seq:05x}001"), e.Call("m")]

    thought = e.ModelReplied("Hm.", own, reasoning={"reasoning_content": "Let me see."})
    cut = e.ModelReplied("It is", cut_off=True)
    steps = [thought, "", odd, collide, cut]
    folder = talk(steps, ("general", "Try."), window=32_000, max_turns=5)
    return talk([" done."], "/resume", window=32_000, model=Blind, session=folder)


def hand_overs():
    spaced = "first" + " " * 700 + "inside" + " " * 200 + "outside"
    many = [call("echo", text=f"{n} {long(60)}") for n in range(11)] + [call("missing")]
    names = " ".join([long(130), *(f"f{n}" for n in range(21))])
    steps = [move("Patch", goal=long(LIMIT // 4 + 50)), [long(LIMIT // 2 + 50), move("Research")]]
    steps += [[spaced, move("Patch", goal=long(241))], many, ["Echoed.", move("Research")]]
    steps += [["Nothing.", move("Patch", goal=long(240))], call("bash", command=f"touch {names}")]
    steps += [["Touched.", move("Research")], ["Nothing.", move("Patch")], "Nothing.", "Stray."]
    steps += [call("list"), move("Research"), ["Nothing.", move("End")], "Reported.", "Seen."]
    return talk(steps, ("task", "Wander."), ("general", "Look."))


def checks():
    check = f"echo {long(1_500)}; test -f done"
    steps = [move("Patch"), call("write", path="wide.txt", content=long(1_200))]
    steps += [["Written.", move("Verification")], call("bash", command="touch done"), "Touched."]
    steps += [move("Verification"), "It passes.", move("End"), "Reported."]
    steps += [call("bash", command="rm done"), "Removed.", refuse, call("bash", command=">done")]
    steps += ["Back.", "Seen."]
    lines = ("task", "Pass."), ("revision", "Break."), ("general", "Look.")
    return talk(steps, *lines, check=check)


def broken_checks():
    steps = []
    for code in (126, 127, 141):
        steps += [move("Patch", check=f"echo no; exit {code}"), ["Done.", move("Verification")]]
        steps += ["Broken.", move("End", check="true"), "Reported."]
    steps += [move("Construction", check="false"), ["Built.", move("End")]]
    steps += [["Built.", move("End", check="exit 127")], move("End", check="true"), "Reported."]
    return talk(steps, *[("task", "Check.")] * 4)


def _evictions(window):
    Path("dot.png").write_bytes(PNG)
    many = [call("echo", text=long(30 * n)) for n in range(9)] + [call("read", path="dot.png")]
    steps = ["Seen.", (many, "Be brief."), call("ask", question="Which?")]
    steps += [*[refuse] * 4, "I will.", "Seen again."]
    return talk(steps, ("general", "Look."), ("general", "Look again."), window=window)


def evictions():
    return _evictions(SMALL)


def evictions_just_below_a_step():
    """The limit is 2,799 characters, so the index of evicted turns has one line fewer."""
    return _evictions(SMALL - 2)


def document():
    sections = [{"title": long(90), "brief": long(210)}, {"title": "Last"}]
    Path("taken.md").write_text("Mine.\n")
    outline = call("outline", path="taken.md", title="Guide", sections=sections)
    steps = [outline, "One.", call("read", path="taken.md"), "Two."]
    return talk(steps, ("write_document", "Write a guide."))


def dialogue():
    steps = [call("respond", text=long(200)), call("revision", request=long(LIMIT // 2 + 50))]
    steps += [call("write", path="a.txt", content="a\n"), long(2 * LIMIT + 100), "Hello.", "Seen."]
    steps += [fail, refuse, refuse, "Still here.", overflow, "Yes.", "Who?"]
    lines = ["Hello.", "Write.", f"!echo {long(LIMIT // 4 + 50)}", "/undo", "/redo", "Hello again."]
    lines += [("general", "Look."), "Hello?", "/cancel", "There?", "Sure?", "/clear", "Me again."]
    return talk(steps, *lines)


def summaries():
    """The latest summary leaves room for exactly one more character, and then for none."""
    sizes = []

    def measure(tape):
        earlier = next(block for block in tape.blocks if block.kind == "request").messages[0]
        sizes.append(len(earlier.text.split("\n\n", 1)[1]))
        return "Short."

    def leaving(room):
        return lambda tape: long(2 * LIMIT - room - (sizes[0] - 1))

    steps = ["x", measure, leaving(1), leaving(0), *[long(1_500)] * 6]
    return talk(steps, *[("general", "Look.")] * 10)


SESSIONS = (
    *(clips, large_window, instructions, attachments, calls, hand_overs, checks, broken_checks),
    *(evictions, evictions_just_below_a_step, document, dialogue, summaries),
)


def record(root):
    folders = {}
    for session in SESSIONS:
        enter(root / session.__name__)
        folders[session.__name__] = session()
    save_archive("tapes", folders)
