"""The words of a verdict, after its headline."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import full_names, listing, one_line, quoted
from skein_core.evidence import inline
from skein_core.evidence.failures import Failures
from skein_core.evidence.proving import Proof
from skein_core.evidence.run import Run
from skein_core.evidence.runs import put_back

MOST_NAMED = 3
NAMES_ROOM = 80  # characters for the names in one sentence


def names(tests: Iterable[e.FailedTest], one: str, several: str) -> str:
    """The tests by their short names, and then the words that fit their number."""
    titles = list(dict.fromkeys(map(_short_name, tests)))
    if len(titles) > MOST_NAMED or (titles[1:] and sum(map(len, titles)) > NAMES_ROOM):
        kept = 2 if sum(map(len, titles[:2])) <= NAMES_ROOM else 1
        titles[kept:] = [f"{len(titles) - kept:,} more"]
    *first, last = titles
    return f"{', '.join(first)} and {last} {several}" if first else f"{last} {one}"


def _told_apart(
    tests: Iterable[e.FailedTest], others: Iterable[e.FailedTest]
) -> list[e.FailedTest]:
    """Those that share a title with one of the others go by their whole names."""
    taken = {other.title for other in others}
    return [replace(test, title="") if test.title in taken else test for test in tests]


def _short_name(test: e.FailedTest) -> str:
    if inline.is_stand_in(test.title):
        return "a doctest"
    name = one_line(test.title, 60) or full_names((test.name,), 1)
    is_a_name = " " not in test.title and re.search(r"_|[tT]est|^$", test.title)
    return name if is_a_name else f"“{name}”"


def proved(proof: Proof, failures: Failures) -> str:
    one = "fails without this change and passes with it."
    if not proof.fixed and proof.is_narrowed:
        return "the changed tests give no result without this change, and pass with it."
    if not proof.fixed:
        return f"{quoted(proof.command)} {one}"
    fixed = _told_apart(proof.fixed, failures.old.values())
    sentence = names(fixed, one, "fail without this change and pass with it.")
    return (
        f"{sentence} That failure is a crash, or an error in loading."
        if proof.by_loading
        else sentence
    )


def only_a_name(proof: Proof) -> str:
    tests = names(proof.fixed, "needs", "need") if proof.fixed else "the check needs"
    return f"{tests} only a new name, and no mutation of the new code is noticed"


def broke(failures: Failures) -> str:
    if failures.broke:
        failing = names(
            _told_apart(failures.broke.values(), failures.old.values()), "fails", "fail"
        )
        return f"{failing} with this change, and did not before."
    failing = names(failures.untraced.values(), "fails", "fail")
    return f"{failing}, and that is not known to be old: {failures.why.partition('. ')[0]}."


def passes(run: Run, compared: e.Compared, reason: str) -> str:
    """`reason` says why the trials could not tell whether it passed before."""
    count = run.tests and run.tests.passed
    start = f"{count:,} ran" if count else f"{quoted(run.command)} passes"
    if reason:
        return f"{start}, but there is no proof: {reason}."
    if not compared.changes:
        return f"{start}, and no file has changed."
    if not put_back(compared, "old_code"):
        return f"{start}. Only tests changed, so there is nothing to prove."
    also = ", and none fails without this change" if count else ", also without this change"
    return f"{start}{also}, so nothing proves it."


def the_rest(
    tests: e.TestRun | None,
    failures: Failures,
    proof: Proof | None,
    changed: tuple[str, ...],
) -> Iterator[str]:
    if failures.old:
        old = _told_apart(
            failures.old.values(), [*failures.broke.values(), *(proof.fixed if proof else ())]
        )
        yield names(old, "still fails, as before.", "still fail, as before.")
    others = (tests.passed or 0) - (proof.gained if proof else 0) if tests else 0
    if others > 0 and (proof.fixed if proof else failures.failing):
        yield "1 other passes." if others == 1 else f"{others:,} others pass."
    if tests and tests.skipped:
        yield f"{tests.skipped:,} skipped."
    if failures.flaky:
        yield names(failures.flaky.values(), "is flaky.", "are flaky.")
    if changed:
        yield f"Changed tests: {listing(changed, MOST_NAMED)}."
