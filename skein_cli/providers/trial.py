"""The doctor's trial of the model: a tool call, and a second turn that builds on the first."""

import json
import secrets
import time
from typing import Literal, NamedTuple

import anyio
from msgspec.structs import replace

from skein_core.events import ModelReplied, ToolSpec
from skein_core.tape.messages import Block, Message, Tape
from skein_llm import Connection, connect
from skein_llm.request import arguments_of
from skein_runtime.live import Live, Retrying
from skein_runtime.model import Model, ModelError

REPLY_SECONDS = 120
# Tokens of filler. Some models cache no prompt below 4,096 tokens. Less is sent to a local server,
# which caches any length and reads slowly, and to Groq, whose free tier allows 8,000 a minute.
FILLER, SHORT_FILLER = 4_200, 1_200

_PING = ToolSpec(
    "ping",
    "Confirm that tool calls get through.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
    group="doctor",
)
_TEN_TOKENS = " this line is only here to make the prompt long"
# A question that takes a moment's thought, since some models reason only where they see a need.
_REQUEST = (
    "Work out whether 391 is prime. Call the ping tool once, with the word yes or no. "
    "Then repeat the code that it returns."
)


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


async def try_model(connection: Connection) -> list[Finding]:
    model, findings, subject = connect(connection), [], "tool call"
    try:
        info = await model.info()
        assumed = f"assumed to be {info.window:,} tokens. If it differs, give --context-window."
        note = info.warning or (assumed if info.window_is_assumed else "")
        findings.append(
            Finding("note" if note else "ok", "window", note or f"{info.window:,} tokens")
        )
        short = connection.local or connection.provider == "groq"
        tape = _first_tape(min(SHORT_FILLER if short else FILLER, info.window // 3))
        started = time.monotonic()
        first = await _ask(model, tape)
        findings.append(_judge_call(first, connection.model, time.monotonic() - started))
        if findings[-1].verdict == "ok":
            subject, code = "second turn", secrets.token_hex(3)
            second = await _ask(model, _second_tape(tape, first, code))
            findings += [_judge_answer(second, code), _judge_reasoning(first), _judge_cache(second)]
    except ModelError as error:
        findings.append(Finding("FAIL", subject, str(error)))
    finally:
        await model.aclose()
    return findings


def _first_tape(filler_tokens: int) -> Tape:
    session = f"doctor-{secrets.token_hex(6)}"  # it opens the prompt, so no earlier run is cached
    system = f"Trial {session} of a connection. Ignore the rest of this message."
    system += _TEN_TOKENS * (filler_tokens // 10)
    blocks = (
        Block("base", (Message("system", system),)),
        Block("request", (Message("user", _REQUEST),)),
    )
    return Tape(blocks, (_PING,), session=session)


def _second_tape(first: Tape, reply: ModelReplied, code: str) -> Tape:
    # On a tape every call has an id and JSON arguments, which a server may have left out.
    calls = tuple(
        replace(call, id=call.id or f"call{n:05}", arguments=json.dumps(arguments_of(call)))
        if not (call.id and arguments_of(call))
        else call
        for n, call in enumerate(reply.calls)
    )
    turn = (
        Message("assistant", reply.text, calls, reasoning=reply.reasoning),
        *(Message("tool", f"The code is {code}.", call_id=call.id) for call in calls),
    )
    blocks = (*first.blocks, Block("turns", turn))
    return Tape(blocks, first.tools, session=first.session, sent=len(first.messages))


async def _ask(model: Model, tape: Tape) -> ModelReplied:
    """One attempt, since somebody is waiting."""
    reason = f"No reply within {REPLY_SECONDS} s. Check the server's log, and try again."

    def stop_retrying(live: Live) -> None:
        nonlocal reason
        if isinstance(live, Retrying):
            reason = f"{live.reason.rstrip('.')}. Try again in a while."
            scope.cancel()

    with anyio.move_on_after(REPLY_SECONDS) as scope:
        return await model.reply(tape, stop_retrying)
    raise ModelError("unavailable", reason)


def _judge_call(reply: ModelReplied, model: str, seconds: float) -> Finding:
    if any(call.name == _PING.name and "word" in arguments_of(call) for call in reply.calls):
        return Finding("ok", "tool call", f"{model} made one in {seconds:.1f} s")
    if reply.cut_off:
        cure = "It reached the output limit first: raise SKEIN_MAX_TOKENS."
    else:
        cure = "Choose a model that can call tools, or turn tool calling on in the server."
    return Finding("FAIL", "tool call", f"{model} answers, but made no valid tool call. {cure}")


def _judge_answer(reply: ModelReplied, code: str) -> Finding:
    if code in reply.text:
        return Finding("ok", "second turn", "the model read the tool's result")
    text = "Accepted, but the model did not repeat the tool's result as it was asked to."
    return Finding("note", "second turn", text)


def _judge_reasoning(first: ModelReplied) -> Finding:
    if first.reasoning or any(call.extra for call in first.calls):
        return Finding("ok", "reasoning", "sent back with the second turn, and accepted")
    text = "None came with the tool call, so sending it back was not tried. See --reasoning-effort."
    return Finding("note", "reasoning", text)


def _judge_cache(second: ModelReplied) -> Finding:
    usage = second.usage
    if not usage.input:
        return Finding("note", "cache", "Unknown: the provider reports no token counts.")
    if usage.cached:
        return Finding("ok", "cache", f"hit: {usage.cached:,} of {usage.input:,} input tokens")
    text = (
        f"No hit was reported for {usage.input:,} input tokens. "
        "The provider may have no cache, fill it slowly, or not report it."
    )
    return Finding("note", "cache", text)
