"""Whether any test loads the changed code: it is broken in a copy, and the check runs there."""

import re
import shlex

from skein_core.evidence.run import Run
from skein_core.evidence.runs import Runs, Unknown, put_back

MAY_LOAD_THE_ORIGINAL = "a trial in a copy at another path may load your real files"
ONLY_A_STEP = "broken code stops the check before its tests"

# These still compile, so that only running the file can notice them, and print `_SIGN`.
_SIGN = "Broken on purpose"
_STATEMENTS = {
    r"py|pyw": b'raise RuntimeError("Broken" + " on purpose")\n',
    r"[cm]?[jt]sx?": b'(() => { throw new Error("Broken" + " on purpose"); })();\n',
    r"rb": b'raise "Broken" + " on purpose"\n',
}
_HAS_TO_LEAD = re.compile(
    rb"(?s:.*)^from __future__ import (?:\([^)]*\)|.*).*\n?|(?:\xef\xbb\xbf)?(?:#.*\n)*",
    re.MULTILINE,
)
_UNREADABLE = b")] Broken, to see whether a test loads this file. [(\n"


def broken(path: str, content: bytes) -> bytes:
    if not (statement := _statement_for(path)):
        return _UNREADABLE
    start = lead.end() if (lead := _HAS_TO_LEAD.match(content)) else 0
    return b"\n".join([content[:start], statement + content[start:]])


def is_loaded(runs: Runs) -> bool:
    """Whether the tests themselves notice when all of it is broken. Raises `Unknown`."""
    check, paths = runs.check, [change.path for change in put_back(runs.compared, "broken")]
    narrow = runs.changed_tests()
    if narrow and _SIGN in runs.trial(narrow, "broken").output:
        return True
    noticed = notices(runs, runs.trial(check.command, "broken"), paths)
    if noticed is None and (call := check.call):  # which leaves out the steps that only lint
        alone = runs.trial(f"{call.start} {shlex.join(call.arguments)}".rstrip(), "broken")
        noticed = None if alone.ran_no_test else notices(runs, alone, paths)
    if noticed is None:
        raise Unknown(ONLY_A_STEP)
    return noticed


def notices(runs: Runs, run: Run, paths: list[str]) -> bool | None:
    """None where the run failed, but perhaps in a step that only reads the broken files."""
    usual = _in_a_copy(runs)
    if _SIGN in run.output or not run.failed.items() <= usual.failed.items():
        return True
    if not run.is_red or (run.tests and not run.ran_no_test):
        return False
    return None if all(map(_statement_for, paths)) else True


def not_loaded(runs: Runs) -> str:
    if runs.compared.copying.elsewhere:
        return "no test loads the changed code in a copy at another path"
    return "no test loads the changed code"


def _in_a_copy(runs: Runs) -> Run:
    """Any whole run of the check in a copy. It shows which tests fail there in any case."""
    there = (run for run in runs.case.runs if run.command == runs.check.command and run.in_copy)
    return next((r for r in there if r.files not in ("broken", "altered") and r.tests), runs.check)


def _statement_for(path: str) -> bytes | None:
    suffix = path.rpartition(".")[2].lower()
    return next((text for kind, text in _STATEMENTS.items() if re.fullmatch(kind, suffix)), None)
