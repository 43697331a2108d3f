"""The judge in made-up worlds, where it is known what each test does on each version."""

import random
import shlex

import pytest
from attrs import evolve, frozen

from skein_core import events as e
from skein_core.evidence.judge import next_step
from skein_core.evidence.run import Run
from skein_core.evidence.runs import Case, Inspect, Rerun

CHECK = "pytest"
CALL = e.RunnerCall("pytest", CHECK, complete=True)
VERSIONS = {"start": (0, 0), "old_code": (0, 1), "old_tests": (1, 0), "final": (1, 1)}


@frozen
class MadeUp:
    """`old` and `new` are what that version of the test does on the old and on the new code."""

    file: str
    title: str
    old: tuple[str, str] | None
    new: tuple[str, str] | None
    needs_network: bool

    @property
    def name(self):
        return f"{self.file}::{self.title}"

    def does(self, files):
        code, tests = VERSIONS[files]
        version = (self.old, self.new)[tests]
        return version[code] if version else "absent"

    def fails(self, files):
        return self.does(files).startswith("error")


def world(seed):
    dice = random.Random(seed)

    def behaviour():
        results = dice.choices(["pass", "error 1", "error 2", "skip"], [12, 3, 1, 1], k=2)
        return tuple(results) if dice.random() < 0.5 else (results[0],) * 2

    tests = []
    for number in range(dice.randint(1, 6)):
        same = behaviour()
        kinds = (same, same), (None, same), (same, None), (same, behaviour())
        old, new = dice.choices(kinds, [6, 3, 1, 2])[0]
        file = f"tests/test_{dice.choice('ab')}.py"
        tests.append(MadeUp(file, f"test_{number}", old, new, dice.random() < 0.1))
    return tests


def changes(tests):
    yield e.Change("code.py", "edited")
    for file in sorted({test.file for test in tests if test.old != test.new}):
        own = [test for test in tests if test.file == file]
        reworked = tuple(test.title for test in own if test.old and test.old != test.new)
        yield e.Change(
            file,
            "edited",
            "test",
            rewritten=bool(reworked),
            titles=tuple(test.title for test in own if test.new and test.old != test.new),
            old_titles=tuple(test.title for test in own if test.old),
            dropped=tuple(test.title for test in own if not test.new),
            reworked=reworked,
        )


def run(tests, command, files, in_copy):
    words = shlex.split(command)
    paths = [word for word in words if word.endswith(".py")]
    titles = words[-1].split(" or ") if "-k" in words else None
    chosen = [
        t for t in tests if t.file in (paths or [t.file]) and t.title in (titles or [t.title])
    ]
    results = {test: "error: broken" if files == "broken" else test.does(files) for test in chosen}
    if in_copy:
        cut_off = (t for t in chosen if t.needs_network and results[t] not in ("absent", "skip"))
        results |= dict.fromkeys(cut_off, "error: no network")
    failed = [e.FailedTest(t.name, r, t.file, t.title) for t, r in results.items() if "error" in r]
    counts = ([*results.values()].count(result) for result in ("pass", "skip"))
    read = e.TestRun("pytest", *counts, tuple(failed))
    call = None if in_copy else CALL
    return Run(command, files, int(bool(failed)), tests=read, call=call, in_copy=in_copy)


def judged(tests):
    compared = e.Compared(tuple(changes(tests)), had_tests=True)
    first = run(tests, CHECK, "final", in_copy=False)
    case = Case(e.Check(CHECK, "user"), compared, (first,), allow_old_failures=True)
    while not isinstance(step := next_step(case), e.Judged):
        if isinstance(step, Inspect):
            case = evolve(case, inspected=e.Inspected())
            continue
        in_copy = not isinstance(step, Rerun)
        result = run(tests, step.command, step.files if in_copy else "final", in_copy)
        case = evolve(case, runs=(*case.runs, result))
        assert len(case.runs) < 20
    return step, [each.command for each in case.runs].count(CHECK)


@pytest.mark.parametrize("hundred", range(20))
def test_no_verdict_says_more_than_is_true_and_a_plain_proof_is_found_in_one_run(hundred):
    for seed in range(hundred * 100, hundred * 100 + 100):
        tests = world(seed)
        result, whole_runs = judged(tests)
        fixed = {t.name for t in tests if t.fails("old_code") and t.does("final") == "pass"}
        failing = {t.name for t in tests if t.fails("final")}
        old = {t.name for t in tests if t.fails("final") and t.does("start") == t.does("final")}

        assert fixed >= {*result.tests.fixed} and old >= {*result.tests.still_failing}, seed
        assert failing == {*result.tests.broke, *result.tests.still_failing}, seed
        assert result.verdict == "failed" or failing == old, seed
        assert result.verdict != "proved" or result.tests.fixed, seed
        assert result.verdict not in ("passes", "unchecked") or not failing, seed
        if any(test.needs_network or "skip" in (test.new or ()) for test in tests):
            continue
        assert (result.verdict == "failed") == (failing != old), seed
        if failing == old and any(t.new for t in tests):
            assert (result.verdict == "proved") == bool(fixed), seed
            bent = {t.file for t in tests if t.fails("old_tests") and not t.fails("final")}
            gone = {t.file for t in tests if not t.new}
            assert {*result.tests_changed} == bent | gone, seed
        if result.verdict == "proved" and any(t.name in fixed for t in tests if not t.old):
            assert whole_runs == 1, seed
