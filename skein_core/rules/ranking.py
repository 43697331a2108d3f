"""Which attempt is the best, and why. No model is asked."""

from collections.abc import Iterable

from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import listing
from skein_core.evidence.untestable import is_by_product

_OUTCOMES = ("verified", "unchecked", "failed", "stopped", "interrupted")
_EVIDENCE = ("proved", "none", "passed_before", "tests_only")  # `none` may yet be a proof


def passes(attempt: e.Attempt) -> bool:
    """A pass of the model's own tests counts, unless they were seen to pass without the change."""
    untried = attempt.judged and attempt.judged.verdict == "passes" and attempt.evidence == "none"
    return attempt.outcome == "verified" or bool(untried)


def is_proved(attempt: e.Attempt) -> bool:
    """Whether it is good enough to make no further attempt."""
    is_plain = not (attempt.tests_changed or attempt.unreadable)
    return passes(attempt) and attempt.evidence == "proved" and is_plain


def _merits(attempt: e.Attempt) -> dict[str, int]:
    """The first that differs decides, and the lower wins. A key says why, of such a win."""
    broke_tests = bool(attempt.tests_changed) * (1 + (attempt.starting_tests == "fail"))
    is_idle = all(map(is_by_product, attempt.changed)) and not attempt.unreadable
    marks = attempt.judged.marks if attempt.judged else ()
    untested = sum(mark.state != "noticed" for mark in marks)
    outcome = _OUTCOMES.index(attempt.outcome) + (not passes(attempt))
    return {
        "it does better by the check than attempt {other}": outcome,
        "attempt {other} passes too, but changes nothing": is_idle,
        "its evidence is stronger than that of attempt {other}": _EVIDENCE.index(attempt.evidence),
        "attempt {other} passes too, but cannot be applied": bool(attempt.unreadable),
        "attempt {other} passes too, but fails the tests of {failed}": len(attempt.fails_tests_of),
        "attempt {other} does worse by the tests that were there at the start": broke_tests,
        "attempt {other} has more changes that no test is seen to notice": untested,
        "it does as well as attempt {other}, with a smaller change to the code": attempt.code_lines,
        "it does as well as attempt {other}, and comes first": attempt.number,
    }


def ranked(attempts: Iterable[e.Attempt], crossed: Iterable[e.CrossTested] = ()) -> e.Ranked:
    results = sorted(crossed, key=lambda each: each.attempt)
    tested = (_with_results(attempt, results) for attempt in attempts)
    best, *rest = order = sorted(tested, key=lambda attempt: [*_merits(attempt).values()])
    if not passes(best):
        return e.Ranked(tuple(order), 0, "No attempt passes, so none is applied.")
    why = "it is the only one that passes" if rest else "it passes, and no other was made"
    if rest and passes(second := rest[0]):
        ours, theirs = _merits(best), _merits(second)
        why = next(why for why in ours if ours[why] != theirs[why])
        why = why.format(other=second.number, failed=numbered(second.fails_tests_of))
    place = "would be chosen" if best.unreadable else "is chosen"
    return e.Ranked(tuple(order), best.number, f"Attempt {best.number} {place}: {why}.")


def numbered(attempts: Iterable[int]) -> str:
    numbers = tuple(map(str, attempts))
    return f"{'attempts' if len(numbers) > 1 else 'attempt'} {listing(numbers)}"


def _with_results(attempt: e.Attempt, results: list[e.CrossTested]) -> e.Attempt:
    own = attempt.number
    return replace(
        attempt,
        passes_tests_of=tuple(each.attempt for each in results if own in each.passed),
        fails_tests_of={each.attempt: each.failed[own] for each in results if own in each.failed},
    )
