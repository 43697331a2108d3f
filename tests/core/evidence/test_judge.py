"""Verdicts that rest on what the changed files are, with the trials' results given."""

from attrs import evolve

from skein_core import events as e
from skein_core.evidence import judge

CODE = e.Change("cart.py", "edited")


def judged(by, changes, exits, **more):
    compared = e.Compared(changes, had_tests=True)
    case = judge.Case(e.Check("pytest", by), True, compared, **more)
    while isinstance(step := judge.next_step(case), judge.Trial):
        finished = e.TrialFinished(step.command, step.files, exits[step.files])
        case = evolve(case, trials=(*case.trials, finished))
    return step


def test_a_new_test_that_hides_an_old_failure_is_flagged_though_it_failed_first():
    changes = (CODE, e.Change("tests/test_a.py", "added", "test"))
    result = judged("model", changes, {"old_tests": 1, "final": 0}, failed_first=True)
    assert (result.evidence, result.tests_changed) == ("proved", ("tests/test_a.py",))


def test_a_test_that_cannot_be_taken_out_does_not_make_true_a_check():
    changes = (e.Change("lib.rs", "edited", inline="changed"),)
    assert judged("model", changes, {"old_code": 0}).outcome == "unchecked"
    assert judged("user", changes, {"old_code": 0}).outcome == "verified"
