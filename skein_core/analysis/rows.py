"""A journal as flat rows, for data frames.

A column has one type and never holds None, since polars settles the types on the first rows and
then refuses the rest. Missing text is empty, and an unknown cost is NaN.
"""

import math
from collections.abc import Iterable
from typing import Any

from skein_core import events as e
from skein_core.reducer import ATTEMPTS
from skein_core.state import State, Unit

BETWEEN = "(between states)"  # where the model chooses the next state, or the check runs
IN_ATTEMPTS = "(attempts)"  # where children work, before their unit has a state of its own
SPENDING = ("input_tokens", "cached_tokens", "output_tokens", "cost")

Row = dict[str, Any]
Step = tuple[State, e.Record, State]  # a record, with the state before and after it


def calls(steps: Iterable[Step]) -> list[Row]:
    """Those of children come last, so that the row of call N is the Nth."""
    rows: list[Row] = []
    of_children: list[Row] = []
    models: dict[str, str] = {}  # by child
    for state, record, _ in steps:
        if isinstance(record, e.ChildStarted):
            models[record.session] = record.model
        elif isinstance(record, e.ChildCalled) and state.unit:
            model = models.get(record.session, "")
            of_children.append(
                _place(state, state.unit, record)
                | {"call": 0, "provider": "", "model": model, "status": "child", "size": 0}
                | _spent(e.ModelReplied(usage=record.usage, cost=record.cost))
            )
        elif isinstance(record, e.ModelReplied | e.ModelFailed) and state.unit:
            rows.append(
                _place(state, state.unit, record)
                | {
                    "call": len(rows) + 1,
                    "provider": record.provider,
                    "model": record.model,
                    "status": record.kind if isinstance(record, e.ModelFailed) else "ok",
                    "size": record.size,
                }
                | _spent(record)
            )
    return rows + of_children


def tools(steps: Iterable[Step]) -> list[Row]:
    rows, call = [], 0
    for state, record, _ in steps:
        if isinstance(record, e.ModelCall):
            call += 1
        elif isinstance(record, e.Observed) and state.unit:
            rows.append(
                _place(state, state.unit, record)
                | {
                    "call": call,
                    "tool": record.tool,
                    "subject": record.subject,
                    "status": record.status,
                    "size": len(record.text),
                    "seconds": _tool_seconds(state.unit, record),
                }
            )
    return rows


def states(steps: Iterable[Step]) -> list[Row]:
    rows: dict[tuple[int, bool], Row] = {}
    for before, record, after in steps:
        if not (unit := after.unit):
            continue
        match record:
            case e.StateOpened():
                _row_for(rows, after, unit, record)["stop"] = ""
            case e.StateClosed() if before.unit:
                _row_for(rows, before, before.unit, record)["stop"] = record.stop
            case e.ModelReplied() | e.ModelFailed():
                _add(_row_for(rows, after, unit, record), calls=1, **_spent(record))
            case e.ChildCalled() | e.AttemptEnded() if before.unit:
                row = _row_for(rows, after, unit, record)
                if isinstance(record, e.ChildCalled):
                    _add(row, calls=1, **spending(record.usage, record.cost))
                if unit.operation == ATTEMPTS:  # a reader's time is that of its `delegate` call
                    last = next(reversed(before.unit.records), record)
                    _add(row, seconds=(record.at - last.at).total_seconds())
            case e.Observed() if before.unit:
                seconds = _tool_seconds(before.unit, record)
                _add(_row_for(rows, after, unit, record), tools=1, seconds=seconds)
            case e.TrialFinished():
                _add(_row_for(rows, after, unit, record), seconds=record.seconds)
            case e.CheckFinished(called=False):
                starts = (r.at for r in reversed(unit.records) if isinstance(r, e.CheckStarted))
                seconds = (record.at - next(starts, record.at)).total_seconds()
                _add(_row_for(rows, after, unit, record), seconds=seconds)
    return list(rows.values())


def _row_for(rows: dict[tuple[int, bool], Row], state: State, unit: Unit, record: e.Record) -> Row:
    """The row of the state that is open, or of the gap after the last one."""
    key = unit.visits[-1].opened if unit.visits else -unit.number, unit.visit is None
    if key not in rows:
        words = {"goal": unit.visit.goal if unit.visit else "", "stop": ""}
        nothing = {"calls": 0, "tools": 0} | _spent(e.ModelReplied(cost=0.0))
        rows[key] = _place(state, unit, record) | words | nothing
    return rows[key]


def _add(row: Row, **amounts: float) -> None:
    for name, amount in amounts.items():
        row[name] += amount


def _place(state: State, unit: Unit, record: e.Event) -> Row:
    outside = IN_ATTEMPTS if unit.operation == ATTEMPTS and not unit.visits else BETWEEN
    return {
        "session": state.session,
        "unit": unit.number,
        "operation": unit.operation,
        "state": unit.visit.state if unit.visit else outside,
        "seq": record.seq,
        "at": record.at,
    }


def _spent(call: e.ModelReplied | e.ModelFailed) -> Row:
    return spending(call.usage, call.cost) | {"seconds": call.seconds}


def spending(usage: e.Usage, cost: float | None) -> Row:
    values = usage.input, usage.cached, usage.output, math.nan if cost is None else cost
    return dict(zip(SPENDING, values, strict=True))


def _tool_seconds(unit: Unit, result: e.Observed) -> float:
    if (
        unit.turn.running is None or result.status == "unknown"
    ):  # it never ran, or nobody saw it end
        return 0.0
    return (result.at - unit.turn.running.at).total_seconds()
