"""Tables for many runs: one folder for each table, and in it one file for each session.

The schemas are fixed, and not inferred, so that any files of one table can be read together.
"""

import math
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import to_builtins

from skein_core import Session
from skein_core.analysis.rows import Row, spending
from skein_core.analysis.session import UnitView
from skein_runtime import SkeinError
from skein_runtime.disk import replacing


def _columns(kind: object, names: str) -> dict[str, object]:
    return dict.fromkeys(names.split(), kind)


_TEXT, _COUNT = pa.string(), pa.int64()
_TESTS = pa.struct(
    _columns(pa.list_(_TEXT), "fixed broke still_failing flaky")
    | _columns(_COUNT, "passed skipped")
)
_UNIT = {"session": _TEXT, "unit": _COUNT} | _columns(_TEXT, "operation evidence verdict")
_UNIT |= {"tests": _TESTS}
_PLACE = _UNIT | {"state": _TEXT, "seq": _COUNT, "at": pa.timestamp("us", "UTC")}
_SPENT = _columns(_COUNT, "input_tokens cached_tokens output_tokens") | {"cost": pa.float64()}
_SECONDS = {"seconds": pa.float64()}

# fmt: off
SCHEMAS = {
    "calls":  _PLACE | _columns(_TEXT, "provider model status") | _columns(_COUNT, "call size")
              | _SPENT | _SECONDS,
    "tools":  _PLACE | _columns(_TEXT, "tool subject status") | _columns(_COUNT, "call size")
              | _SECONDS,
    "states": _PLACE | _columns(_TEXT, "goal stop") | _columns(_COUNT, "calls tools")
              | _SPENT | _SECONDS,
    "units":  _UNIT | _columns(_TEXT, "request outcome report check_command check_by")
              | _columns(pa.list_(_TEXT), "route changed tests_changed refused") | _SPENT,
}
# fmt: on


def write(session: Session, folder: Path) -> None:
    """A session that is exported again replaces its own files."""
    if session.records[-1].seq != len(session.records):
        raise SkeinError("This is only a part of a session. Give the session's folder.")
    tables = {
        "calls": session.calls(),
        "tools": session.tools(),
        "states": session.states(),
        "units": [_unit_row(session, unit) for unit in session.units],
    }
    for name, rows in tables.items():
        for row in rows:
            if math.isnan(row.get("cost", 0)):
                row["cost"] = None  # SQL's word for unknown
        (folder / name).mkdir(parents=True, exist_ok=True)
        path = folder / name / f"{quote(session.id, safe='')}.parquet"
        with replacing(path) as draft, draft.open("wb") as file:
            pq.write_table(pa.Table.from_pylist(rows, pa.schema(SCHEMAS[name])), file)


def _unit_row(session: Session, unit: UnitView) -> Row:
    check, spent = unit.receipt.check, unit.receipt.spending
    return {
        "session": session.id,
        "unit": unit.number,
        "operation": unit.operation,
        "request": unit.request,
        "outcome": unit.outcome,
        "evidence": unit.evidence,
        "verdict": unit.verdict,
        "tests": to_builtins(unit.tests),
        "report": unit.report,
        "check_command": check and check.command,
        "check_by": check and check.by,
        "route": unit.route,
        "changed": unit.changed,
        "tests_changed": unit.receipt.tests_changed,
        "refused": unit.receipt.refused,
    } | spending(spent.usage, spent.cost)
