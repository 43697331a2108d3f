"""A session in Harbor's Agent Trajectory Interchange Format, as one flat list of steps."""

import json
from collections.abc import Iterator
from importlib.metadata import version

from skein_core import Session, apply, arguments
from skein_core import events as e
from skein_core.analysis.receipt import Spending
from skein_core.state import State, Unit
from skein_core.tape.messages import Json
from skein_runtime import SkeinError

SCHEMA_VERSION = "ATIF-v1.8"
NOTES = (
    "The steps are what happened, and not what the model saw: old turns leave its "
    "tape. `skein tape SESSION --call N` prints it for the step whose extra.call is N."
)


def document(session: Session) -> str:
    return json.dumps(trajectory(session), indent=2) + "\n"


def trajectory(session: Session) -> Json:
    steps = [{"step_id": n} | step for n, step in enumerate(list(_steps(session)), 1)]
    if not steps:
        raise SkeinError("A trajectory needs at least one step, and this session has none.")
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in session.state.tools.values()
    ]
    spending = Spending.of(session.records)
    totals = {f"total_{name}": n for name, n in _metrics(spending.usage, spending.cost).items()}
    return {
        "schema_version": SCHEMA_VERSION,
        "session_id": session.id,
        "agent": {
            "name": "skein",
            "version": version("skein"),
            "model_name": session.state.config.model,
            "tool_definitions": [{"type": "function", "function": tool} for tool in tools],
        },
        "steps": steps,
        "notes": NOTES,
        "final_metrics": totals | {"total_steps": len(steps)},
    }


def _steps(session: Session) -> Iterator[Json]:
    """The step of a reply goes on to collect its results after it has been given."""
    state, calls, wording = State(), 0, None
    results: list[Json] = []
    for record in session.records:
        unit, state = state.unit, apply(state, record)
        extra: Json = {}
        if isinstance(record, e.ModelCall) and unit:
            extra["call"] = calls = calls + 1
            base = state.phrases, None if state.thread else unit.operation
            if wording != base:  # another base prompt is in force
                wording = base
                yield _step(record, unit, "system", session.tape(calls).messages[0].text)
        match record:
            case e.UserSaid():
                yield _step(record, state.unit, "user", record.text)
            case e.ModelReplied():
                step, results = _step(record, unit, "agent", record.text, **extra), []
                observation = {"observation": {"results": results}} if record.calls else {}
                yield step | _reply(record) | observation
            case e.Observed() if unit and unit.reply:
                result = {"content": record.text, "extra": {"status": record.status}}
                results.append({"source_call_id": _call_id(unit.reply, unit.answered)} | result)
            case e.Accepted() if unit and unit.reply:
                call_id = _call_id(unit.reply, unit.answered)
                results.append({"source_call_id": call_id, "content": record.text})
            case e.UnitEnded():
                yield _step(record, unit, "system", record.report, outcome=record.outcome)
            case _ if text := _engine_text(record):
                yield _step(record, state.unit, "system", text, **extra)


def _step(record: e.Event, unit: Unit | None, source: str, text: str, **extra: object) -> Json:
    state = unit.visit.state if unit and unit.visit else None
    place = {"seq": record.seq, "unit": record.unit, "state": state}
    when = record.at.isoformat()
    return {"timestamp": when, "source": source, "message": text, "extra": place | extra}


def _reply(reply: e.ModelReplied) -> Json:
    fields = reply.reasoning or {}
    step = {
        "model_name": reply.model,
        "reasoning_content": fields.get("reasoning_content") or fields.get("reasoning"),
        "tool_calls": [_tool_call(reply, index) for index in range(len(reply.calls))],
        "metrics": _metrics(reply.usage, reply.cost),
        "llm_call_count": 1,
    }
    return {name: value for name, value in step.items() if value}


def _tool_call(reply: e.ModelReplied, index: int) -> Json:
    call = reply.calls[index]
    named = {"tool_call_id": _call_id(reply, index), "function_name": call.name}
    try:
        return named | {"arguments": arguments.parse(call.arguments)}
    except arguments.ArgumentError:
        return named | {"arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _call_id(reply: e.ModelReplied, index: int) -> str:
    """A model's own ids may be empty or repeated."""
    return f"call_{reply.seq}_{index}"


def _metrics(usage: e.Usage, cost: float | None) -> Json:
    """What is unknown is left out, since zero would be a claim."""
    tokens = {
        "prompt_tokens": usage.input,
        "cached_tokens": usage.cached,
        "completion_tokens": usage.output,
    }
    return (tokens if usage.input else {}) | ({} if cost is None else {"cost_usd": cost})


def _engine_text(record: e.Record) -> str:
    match record:
        case e.UnitOpened():
            return f"Unit {record.unit} ({record.operation}): {record.request}"
        case e.StateOpened() if record.unit:
            return f"State {record.state}. {record.goal}".strip()
        case e.ModelFailed():
            return f"The model call failed ({record.kind}): {record.message}"
        case e.CheckFinished(called=False):
            return f"The check `{record.check.command}` exits {record.exit_code}.\n{record.output}"
        case e.UserRan():
            return f"The user ran `{record.command}`.\n{record.output}"
        case e.Collapsed():
            return "Closed turns gave way to their summaries."
        case e.Evicted(results_before=0):
            return "The tape was made anew, with every turn on it."
        case e.Evicted():
            return "Older turns left the tape to make room."
        case e.Noted() | e.Observed():  # the latter is the engine's own write of a document
            return record.text
    return ""
