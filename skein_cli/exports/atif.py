"""A session in Harbor's Agent Trajectory Interchange Format, as one flat list of steps.

A message is a `user` step, and a reply is an `agent` step with its calls and their results. All
that the engine did is a `system` step; the one of a report has the receipt's facts in `extra`.
The calls of children are no steps: they are in the totals, and in `final_metrics.extra.children`.
The steps are what happened, not what the model saw.
"""

import json
from collections.abc import Iterator
from importlib.metadata import version

from skein_core import Session, arguments
from skein_core import events as e
from skein_core.analysis.attempt_table import Table
from skein_core.analysis.display import Item, Projection
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import reasoning_text
from skein_core.state import Unit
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
    if children := _children(session):
        totals["extra"] = {"children": children}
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


def _children(session: Session) -> Json:
    """What each one spent. That is in the totals, and in the metrics of no step."""
    calls: dict[str, list[e.ChildCalled]] = {}
    for record in session.records:
        if isinstance(record, e.ChildCalled):
            calls.setdefault(record.session, []).append(record)
    spent = {child: Spending.of(own) for child, own in calls.items()}
    return {child: {"calls": it.calls} | _metrics(it.usage, it.cost) for child, it in spent.items()}


def _steps(session: Session) -> Iterator[Json]:
    """A reply's step is yielded before its results are known, and they are added to it later."""
    projection, wording = Projection(), None
    results: list[Json] = []
    for record in session.records:
        items = projection.add(record)
        state, unit = projection.state, projection.unit_before
        extra: Json = {}
        if isinstance(record, e.ModelCall):
            extra["call"] = number = len(projection.calls)
            base = state.phrases, None if state.thread else unit.operation
            if wording != base:  # another base prompt is in force
                wording = base
                yield _step(record, unit, "system", session.tape(number).messages[0].text)
        match record:
            case e.ModelReplied():
                step, results = _step(record, unit, "agent", record.text, **extra), []
                observation = {"observation": {"results": results}} if record.calls else {}
                yield step | _reply(record) | observation
            case e.Observed() | e.Accepted() if unit.reply:
                result = {"source_call_id": _call_id(unit.reply, unit.turn.answered_calls)}
                status = {"extra": {"status": items[-1].variant}} if items else {}
                results.append(result | {"content": record.text} | status)
            case _:
                for item in items:
                    if item.kind == "user":
                        yield _step(record, projection.unit, "user", item.text)
                    elif item.kind == "report":
                        facts = item.receipt.facts() if item.receipt else {}
                        yield _step(
                            record, unit, "system", item.text, outcome=item.variant, **facts
                        )
                    elif text := _system_text(item, projection.unit):
                        yield _step(record, projection.unit, "system", text, **extra)


def _step(record: e.Event, unit: Unit, source: str, text: str, **extra: object) -> Json:
    state = unit.visit.state if unit.visit else None
    place = {"seq": record.seq, "unit": record.unit, "state": state}
    when = record.at.isoformat()
    return {"timestamp": when, "source": source, "message": text, "extra": place | extra}


def _reply(reply: e.ModelReplied) -> Json:
    step = {
        "model_name": reply.model,
        "reasoning_content": reasoning_text(reply),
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


def _system_text(item: Item, unit: Unit) -> str:
    match item.kind:
        case "unit":
            return f"Unit {unit.number} ({unit.operation}): {item.text}"
        case "state":
            return f"State {unit.visits[-1].state}. {item.text}".strip()
        case "failure":
            return f"The model call failed ({item.variant}): {item.text}"
        case "check":
            return f"The check `{item.subject}` exits {item.exit_code}.\n{item.text}"
        case "trial":
            return f"A {item.label} `{item.subject}` {item.status}.\n{item.text}"
        case "command":
            return f"The user ran `{item.subject}`.\n{item.text}"
        case "child" if item.variant == "reader":
            return f"The child {item.subject} reads: {item.text}"
        case "attempt":
            return f"{item.label}, by the child {item.subject}, ends {item.status}.\n{item.text}"
        case "ranking" if item.ranked:
            return str(Table.of(item.ranked))
        case "note" if item.label in ("Collapse", "Eviction"):
            return f"{item.text.capitalize()}."
        case "engine" | "result":  # a result with no call is the engine's own write of a document
            return item.text
    return ""
