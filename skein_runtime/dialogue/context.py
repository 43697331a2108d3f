"""/context and /compact: what fills the model's window, and making room in it."""

import re
from collections import Counter

from skein_core import events as e
from skein_core.clips import one_line
from skein_core.rules import collapse
from skein_core.rules.eviction import tokens
from skein_core.state import State
from skein_core.tape.messages import Tape, size_of
from skein_core.tape.render import render
from skein_runtime import restoring
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.shell.output import visible

MAX_RESULTS = 5
LABELS = {
    "user": "Your messages and attachments",
    "assistant": "The model's messages",
    "tool": "Results of tools",
}


async def context(dialogue: Dialogue, _: str) -> Response:
    state = dialogue.agent.state
    if (tape := _next_request(state)) is None:
        return Response("This can be measured once you have sent a message.")

    def row(label: str, characters: int) -> str:
        count = int(characters * state.tokens_per_character)
        return f"{count:>9,} {characters / tape.size:>4.0%}  {label}"

    lines = [f"In use: {_in_use(state, tape)}."]
    lines += (row(label, size) for label, size in _parts(state, tape).items() if size)
    if largest := _results(state, tape)[:MAX_RESULTS]:
        lines += ["The largest results:", *(row(name, size) for size, name in largest)]
        lines.append("/compact makes room now. Skein also does so by itself, when it has to.")
    return Response("\n".join(lines))


async def compact(dialogue: Dialogue, _: str) -> Response:
    agent, engine = dialogue.agent, dialogue.agent.engine
    await restoring.wind_up_after_crash(engine)
    if (before := _next_request(agent.state)) is None:
        raise SkeinError("This can be done once you have sent a message.")
    if (rewrite := collapse.on_request(agent.state, before)) is None:
        return Response(f"There is nothing to compact. In use: {_in_use(agent.state, before)}.")
    engine.append(rewrite)
    state, after = agent.state, render(agent.state)
    freed = tokens(state, before) - tokens(state, after)
    what = "Summaries replace the earlier work"
    if isinstance(rewrite, e.Evicted):
        what = "Only the results of tools were removed"
    return Response(
        f"Freed about {freed:,} tokens. In use: {_in_use(state, after)}.\n"
        f"{what}. Your words stay, and the model can look up the rest."
    )


def _next_request(state: State) -> Tape | None:
    """None before the first message, and in a session of format 1 that has not gone on since."""
    return render(state) if state.thread and state.unit else None


def _in_use(state: State, tape: Tape) -> str:
    count = tokens(state, tape)
    return f"about {count:,} of {state.window:,} tokens ({count / state.window:.0%})"


def _parts(state: State, tape: Tape) -> Counter[str]:
    """Characters by label, which add up to the tape's size."""
    system, prompt = tape.blocks[0].size, len(state.phrases["base"])
    parts = Counter({"System prompt": prompt, "Instructions and skills": system - prompt})
    parts[f"Descriptions of {len(tape.tools)} tools"] = tape.size - sum(b.size for b in tape.blocks)
    for block in tape.blocks[1:]:
        for message in block.messages:
            label = LABELS[message.role] if block.kind == "turns" else "Summaries of earlier work"
            parts[label] += size_of(message)
    return parts


def _results(state: State, tape: Tape) -> list[tuple[int, str]]:
    """The size and the name of each, the largest first. A result starts with its record's seq."""
    observed = {str(r.seq): r for r in state.records if isinstance(r, e.Observed)}
    found = []
    for message in tape.messages:
        numbered = message.role == "tool" and re.match(r"#(\d+)\n", message.text)
        if numbered and (result := observed.get(numbered[1])):
            name = visible(one_line(f"{result.tool} {result.subject}", 60))
            found.append((size_of(message), name))
    return sorted(found, reverse=True)
