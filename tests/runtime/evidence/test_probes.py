"""What a session finds out about the changed lines, in each kind of side copy."""

import os
import sys

import pytest

from skein_core import events as e
from skein_core.evidence import probes
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.shell import guards
from tests import shop
from tests.runtime.evidence.running import Run
from tests.shop import FIX, HEAD, NEW_TEST, TIDY, UNITTEST, a_test, edit

pytestmark = pytest.mark.slow

EXTRA = edit("cart.py", "f'{cents} cents'", "f'{abs(cents)} cents'")
NEW_NAME = edit("cart.py", "def label", "def tax(cents):\n    return cents // 5\n\n\ndef label")
EXAMPLE = {"examples/show.py": "import cart\n\nprint(cart.label(cents=5))\n"}
CRASH = edit("examples/show.py", "cents=", "pence=")


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace)


def with_test(condition):
    return call("write", path="tests/test_new.py", content=HEAD + a_test("new", condition))


def marks(run):
    return [(m.lines.path, m.lines.start, m.state) for m in run.result.receipt.marks]


def test_a_hunk_that_no_test_notices_is_named_and_the_proof_stands(workspace, any_copy):
    run = Run(workspace, [FIX, EXTRA, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.verdict == ("proved", "verified", "proved")
    assert run.result.receipt.facts()["untested"] == [{"path": "cart.py", "start": 6, "end": 6}]
    assert "Untested cart.py:6: no test notices if this is taken back" in run.receipt
    assert run.result.receipt.marks[0].note == "test_one notices this"
    assert run.runs_of(UNITTEST) == 2


def test_a_single_hunk_costs_no_probe(workspace, trials):
    comment = edit("cart.py", "def label", "# For receipts.\ndef label")
    run = Run(workspace, [FIX, comment, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.result.untested == () and "altered" not in dict(run.trials)


def test_a_hunk_that_only_an_old_test_notices_is_no_alarm(workspace, trials):
    shop.create(
        workspace, {"cart.py": shop.FILES["cart.py"].replace("{cents}", "{total([cents, 0])}")}
    )
    first = edit("cart.py", "prices[:-1]", "prices[:-1]) + sum(prices[-1:]) + (len(prices) > 1")
    follow = edit("cart.py", "total([cents, 0])", "cents")
    run = Run(workspace, [first, follow, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.result.untested == ()
    assert run.result.receipt.marks[1].note == "test_label notices this"


def test_require_tested_takes_the_verdict_away(workspace, trials):
    run = Run(workspace, [FIX, EXTRA, NEW_TEST], "Mended.", check=UNITTEST, require_tested=True)
    assert run.verdict == ("unchecked", "unchecked", "proved")
    assert run.summary.startswith("Not checked: no test notices some of the changed lines.")


def test_probes_say_what_they_did_not_get_to(workspace, trials, monkeypatch):
    monkeypatch.setattr(probes.Probes, "_inspected", spending(probes.Probes._inspected))
    run = Run(workspace, [FIX, EXTRA, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.result.verdict == "proved" and run.result.untested is None
    assert "Untried  cart.py:2, cart.py:6: there was no time left to try this" in run.receipt


def spending(inspected):
    def with_no_time_left(self):
        self._left = 0
        return inspected(self)

    return with_no_time_left


def test_probes_run_side_by_side_where_there_are_cores(workspace, trials, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    run = Run(workspace, [FIX, EXTRA, NEW_TEST], "Mended.", check=UNITTEST)
    assert marks(run) == [("cart.py", 2, "noticed"), ("cart.py", 6, "untested")]
    started, finished = (
        [r for r in run.all(kind) if r.alterations] for kind in (e.TrialStarted, e.TrialFinished)
    )
    assert (finished[1].at - started[1].at).total_seconds() < finished[1].seconds


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [("callable(cart.tax), True", "passes"), ("cart.tax(10), 2", "proved")],
)
def test_a_test_that_only_names_the_new_function_is_no_proof(
    workspace, any_copy, condition, verdict
):
    run = Run(workspace, [NEW_NAME, with_test(condition)], "Added.", check=UNITTEST)
    assert run.result.verdict == verdict
    assert marks(run) == [("cart.py", 5, "noticed" if verdict == "proved" else "untested")]
    assert ("test_new needs only a new name" in run.summary) == (verdict == "passes")


def test_deep_finds_a_weak_test(workspace, trials):
    fix = edit("cart.py", "sum(prices[:-1])", "sum(prices) if len(prices) < 9 else 0")
    run = Run(workspace, [fix, NEW_TEST], "Mended.", check=UNITTEST, deep=True)
    assert run.result.verdict == "proved"
    assert "Untested cart.py:2: no test notices another number" in run.receipt


def test_a_special_case_for_the_tests_input_is_named(workspace, trials):
    cheat = edit(
        "cart.py", "    return sum", "    if prices == [1234]:\n        return 1234\n    return sum"
    )
    run = Run(workspace, [cheat, with_test("cart.total([1234]), 1234")], "Mended.", check=UNITTEST)
    assert run.result.verdict == "proved"
    assert run.result.receipt.facts()["special_cases"] == [
        {"path": "cart.py", "start": 2, "end": 2}
    ]


@pytest.mark.parametrize("check", [UNITTEST, f"{sys.executable} -m compileall -q . && {UNITTEST}"])
def test_code_that_no_test_loads_is_not_checked(workspace, any_copy, check):
    shop.create(workspace, EXAMPLE)
    run = Run(workspace, CRASH, "Changed.", check=check)
    assert run.verdict == ("unchecked", "unchecked", "none")
    assert "no test loads the changed code" in run.summary
    assert marks(run) == [("examples/show.py", 3, "untested")]


def test_among_several_files_the_one_that_no_test_loads_is_named(workspace, any_copy):
    shop.create(workspace, EXAMPLE)
    run = Run(workspace, [TIDY, CRASH], "Changed.", check=UNITTEST)
    assert run.verdict == ("passes", "verified", "passed_before")
    assert "Untested examples/show.py:3: no test loads this file" in run.receipt


def test_a_stale_build_is_not_checked(workspace, any_copy):
    shop.create(workspace, {"dist/cart.py": shop.FILES["cart.py"]})
    run = Run(
        workspace, shop.BREAK, "Changed.", check=f"cd dist && {UNITTEST} discover -s ../tests"
    )
    assert run.verdict == ("unchecked", "unchecked", "none")


def test_a_copy_that_loads_the_real_files_shows_no_pass_before(workspace, plain_copy):
    way_out = f"import sys\nsys.path.insert(0, {str(workspace)!r})\n"
    shop.create(workspace, {"tests/__init__.py": way_out})
    run = Run(workspace, [FIX, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.result.evidence == "none" and "in a copy at another path" in run.summary


def test_a_guard_for_files_alone_allows_a_proof_but_no_probe(workspace, plain_copy, monkeypatch):
    monkeypatch.setattr(guards, "BY_SYSTEM", {"linux": guards.BY_SYSTEM["linux"][2:]})
    run = Run(workspace, [FIX, EXTRA, NEW_TEST], "Mended.", check=UNITTEST)
    assert run.result.verdict == "proved" and "from your servers" in run.receipt
    assert {files for files, _ in run.trials} == {"old_code", "final"}
    run = Run(workspace, edit("cart.py", "abs(cents)", "cents"), "Tidied.", check=UNITTEST)
    assert run.verdict == ("passes", "verified", "none") and "may load your real" in run.summary


@pytest.mark.parametrize(("answer", "verdict"), [("once", "proved"), ("no", "passes")])
def test_with_no_guard_the_user_is_asked_once(
    workspace, no_namespaces, monkeypatch, answer, verdict
):
    class User:
        async def approve(self, question):
            asked.append(question.tool)
            return e.ApprovalAnswered(answer)

    asked = []
    monkeypatch.setattr(guards, "BY_SYSTEM", {})
    model = ScriptedModel([[FIX, NEW_TEST], "Mended."])
    with Agent(model, workspace, check=UNITTEST, user=User()) as agent:
        assert (agent.run_sync("Mend it.").verdict, asked) == (verdict, ["trial"])
    assert any(isinstance(r, e.TrialStarted) for r in agent.records) == (answer == "once")


def test_hunks_that_only_need_each_other_to_load_are_tried_together(workspace, trials):
    opens = edit("cart.py", "(cents):\n", "(cents):\n  try:\n")
    closes = edit("cart.py", " cents'\n", " cents'\n  except ValueError:\n    return ''\n")
    run = Run(workspace, [FIX, opens, closes, NEW_TEST], "Mended.", check=UNITTEST)
    assert [lines.start for lines in run.result.untested] == [6, 8]


def test_require_tested_accepts_no_change_that_the_tests_pass_without(workspace, trials):
    run = Run(workspace, [EXTRA], "Changed.", check=UNITTEST, require_tested=True)
    assert run.result.verdict == "unchecked" and marks(run) == [("cart.py", 6, "untested")]


def test_a_check_may_name_a_program_beside_the_workspace(workspace, plain_copy):
    workspace.with_name("python").symlink_to(sys.executable)
    check = UNITTEST.replace(sys.executable, "../python")
    assert Run(workspace, [FIX, NEW_TEST], "Mended.", check=check).result.verdict == "proved"


def test_a_port_that_is_in_use_proves_nothing_in_a_plain_copy(workspace, plain_copy):
    clash = "grep -rq --include='*.py' 'prices)$' || { echo Address already in use; exit 1; }"
    run = Run(workspace, [FIX], "Mended.", check=f"{clash}; {UNITTEST}")
    assert run.result.verdict == "passes" and "found its port in use" in run.summary
