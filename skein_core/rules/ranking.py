"""Which attempt is the best, and why. No model is asked."""

from collections.abc import Iterable

from skein_core import events as e

_OUTCOMES = ("verified", "unchecked", "failed", "stopped", "interrupted")
_EVIDENCE = ("proved", "none", "passed_before", "tests_only")  # `none` may yet be a proof


def passes(attempt: e.Attempt) -> bool:
    """A pass of the model's own tests counts, unless they were seen to pass without the change."""
    untried = attempt.judged and attempt.judged.verdict == "passes" and attempt.evidence == "none"
    return attempt.outcome == "verified" or bool(untried)


def is_proved(attempt: e.Attempt) -> bool:
    """Whether another attempt could beat it only by a smaller diff."""
    return passes(attempt) and attempt.evidence == "proved" and not attempt.tests_changed


def _merits(attempt: e.Attempt) -> dict[str, int]:
    """The first that differs decides, and the lower wins. A key says why, of such a win."""
    broke_tests = bool(attempt.tests_changed) * (1 + (attempt.starting_tests == "fail"))
    return {
        "it is the only one that passes": _OUTCOMES.index(attempt.outcome),
        "attempt {other} passes too, but changes nothing": not attempt.changed,
        "its evidence is stronger than that of attempt {other}": _EVIDENCE.index(attempt.evidence),
        "attempt {other} does worse by the tests that were there at the start": broke_tests,
        "it does as well as attempt {other}, with a smaller diff": attempt.lines,
        "it does as well as attempt {other}, and comes first": attempt.number,
    }


def ranked(attempts: Iterable[e.Attempt]) -> e.Ranked:
    best, *rest = order = sorted(attempts, key=lambda attempt: [*_merits(attempt).values()])
    if not passes(best):
        return e.Ranked(tuple(order), 0, "No attempt passes, so none is applied.")
    why = "it passes, and no other was made"
    if rest:
        ours, theirs = _merits(best), _merits(rest[0])
        why = next(why for why in ours if ours[why] != theirs[why]).format(other=rest[0].number)
    return e.Ranked(tuple(order), best.number, f"Attempt {best.number} is chosen: {why}.")
