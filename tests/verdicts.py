"""A request for each of the five verdicts in the shop, for the tests of what is shown."""

import json

from tests import shop
from tests.command import skein
from tests.shop import BREAK, FIX, HEAD, NEW_TEST, OLD_FAILURE, TIDY, UNITTEST

# By headline: the further files, the check, and the model's edits.
REQUESTS = {
    "Proved": ({}, UNITTEST, [FIX, NEW_TEST]),
    "Tests pass": ({}, UNITTEST, [TIDY]),
    "No worse": (OLD_FAILURE, UNITTEST, [TIDY]),
    "Not checked": ({}, f"{UNITTEST} -k nothing || true", [TIDY]),
    "Failed": ({}, UNITTEST, [BREAK]),
}
COLOURS = dict.fromkeys(REQUESTS, "yellow") | {"Proved": "green", "Failed": "red"}

# On the starting code, and so only in a trial, this test waits for as long as HOLD exists.
HOLD = "dist/hold"
HELD = {
    HOLD: "",
    "tests/test_held.py": (
        f"import os\nimport time\n{HEAD}    def test_held(self):\n"
        f"        while cart.total([4]) != 4 and os.path.exists({HOLD!r}):\n"
        "            time.sleep(0.05)\n"
        "        self.assertEqual(cart.total([4]), 4)\n"
    ),
}

# A test that the fix mends, in a report whose runner allows any name.
ODD_NAME = "[red]a[/] `b` <img src=x> *c* | \\d"
_ODD_RUNNER = f"""\
import os, sys
from xml.sax.saxutils import quoteattr
import cart

failure = "<failure message='wrong'/>" * (cart.total([4]) != 4)
name = quoteattr({json.dumps(ODD_NAME + chr(0x9B) + "2J")})
os.makedirs("reports", exist_ok=True)
with open("reports/a.xml", "w", encoding="utf-8") as report:
    report.write(f"<testsuite><testcase name={{name}}>{{failure}}</testcase></testsuite>")
sys.exit(bool(failure))
"""
ODD = {
    "run_tests.py": _ODD_RUNNER,
    ".skein/config.toml": 'check = "python3 run_tests.py"\nreport = "reports/*.xml"\n',
}


def trust_odd_shop(workspace):
    shop.create(workspace, shop.FILES | ODD)
    assert skein("trust", "--yes", cwd=workspace).returncode == 0


def prepare(workspace, headline):
    """The model's steps and the check that end in this verdict."""
    files, check, edits = REQUESTS[headline]
    shop.create(workspace, shop.FILES | files)
    return (edits, "Done.", "Done."), check
