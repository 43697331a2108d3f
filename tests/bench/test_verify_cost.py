import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench import verify_cost
from tests import calculator
from tests.calculator import CHECK, FIX, edit, git


@pytest.fixture
def mended(workspace):
    calculator.create(workspace)
    git(workspace, "init", "-b", "main")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")
    edit(workspace, **FIX)
    return workspace


def test_the_times_come_with_skeins_evidence(mended):
    calculator.need_trials(mended)
    options = "--base", "HEAD", "--check", CHECK, "--rounds", "2", "--json"
    command = sys.executable, "-m", "bench.verify_cost", mended, *options
    cost = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert (cost["rounds"], cost["check_exit_code"], cost["evidence"]) == (2, 0, "proved")
    assert cost["summary"] in verify_cost.as_text(verify_cost.Cost(**cost))


@pytest.mark.parametrize(
    ("base", "check", "reason"),
    [
        ("HEAD", r"printf 'ok  \tshop\t(cached)\n'", "reused a result"),
        ("no-such-branch", CHECK, "gave no verdict"),
    ],
)
def test_a_run_that_did_not_do_the_work_gives_no_figures(mended, base, check, reason):
    with pytest.raises(verify_cost.NotMeasured, match=reason):
        verify_cost.measure(mended, base, check, rounds=1)
