"""The steps of a unit of attempts: run the children, apply the best result, run the check."""

from collections.abc import Iterable

from skein_core import advice
from skein_core import events as e
from skein_core.clips import listing, one_line
from skein_core.headlines import CUT_SHORT
from skein_core.rules import budgets, checks, ranking
from skein_core.rules.effects import (
    Append,
    ApplyAttempt,
    CrossTest,
    Effect,
    RunAttempts,
    TakeCheckpoint,
)
from skein_core.state import State, Unit
from skein_core.transitions import OPERATIONS

CROSS_TESTS_BUDGET = 600  # seconds, after which no further attempt's tests are tried

NONE_PASSED = "{why} The workspace is as it was.\n\n{rows}"
NO_CHECK = "No attempt had a check to pass. Give one with --check or /check."
NOT_APPLIED = (
    "Attempt {number} was not applied, and no file was touched. {causes} "
    f"Settle that and {advice.CONTINUE}, or take another attempt with {advice.CHOOSE}. "
    "`skein fork {session} --into DIR` gives its files."
)
ONE_WAS_CUT_SHORT = (
    "No attempt has passed so far, and attempt {number} was cut short. {why} "
    f"To let it finish, {advice.CONTINUE}."
)
UNREADABLE = (
    "Attempt {number} was not applied, and no file was touched. {why} "
    f"Settle that and {advice.CONTINUE}, or take another attempt with {advice.CHOOSE}."
)
OTHER_FILES = "It replaced another attempt, and files have changed since its own trials."
CANNOT_APPLY = f"No attempt can be applied while the mode is read only. {advice.OTHER_MODE}."


def next_step(state: State, unit: Unit) -> Effect | None:
    """None once the winner is in the workspace, and only the check is left."""
    if unit.visit:
        return Append(e.StateClosed(unit.visit.state, _winner(unit).report, "engine"))
    if unit.visits:
        return None
    if state.config.mode == "read-only":
        return Append(e.Halted("stopped", CANNOT_APPLY))
    if not unit.ranked:
        return _toward_a_ranking(state, unit)
    if obstacle := _obstacle(unit.ranked):
        is_resumed = unit.ranked.seq < unit.resumed
        return (
            _toward_a_ranking(state, unit) if is_resumed else Append(e.Halted("stopped", obstacle))
        )
    if not unit.ranked.winner:
        rows = (
            f"- Attempt {each.number}: {one_line(each.summary, 300)}"
            for each in unit.ranked.attempts
        )
        why = "No attempt passed." if any(a.check for a in unit.ranked.attempts) else NO_CHECK
        return Append(e.UnitEnded("failed", NONE_PASSED.format(why=why, rows="\n".join(rows))))
    return _apply(state, unit, _winner(unit))


def latest_ranking(state: State) -> e.Ranked | None:
    return next((r for r in reversed(state.records) if isinstance(r, e.Ranked)), None)


def known_evidence(state: State, unit: Unit) -> e.Judged | None:
    """The winner's own verdict, if the workspace now has the same files and the same check."""
    run, compared = checks.standing_run(unit), unit.evidence.compared
    if not (unit.ranked and run and compared) or compared.protected:
        return None
    winner = _winner(unit)
    same = (winner.check, winner.fingerprints[-1:]) == (run.check, (run.fingerprint,))
    if same and winner.judged and not winner.left_out:
        return winner.judged
    return None


def replaces_another(state: State, unit: Unit) -> bool:
    """Whether the unit's winner took the place of another attempt."""
    return bool(unit.ranked and _applied_before(state, unit, _winner(unit)))


def _toward_a_ranking(state: State, unit: Unit) -> Effect:
    said = unit.origin.said[-1]
    if said.attempts is None:
        earlier = latest_ranking(state)
        assert earlier, "a choice is taken only where there were attempts"
        reason = f"The user chose attempt {said.choice}."
        return Append(e.Ranked(earlier.attempts, said.choice, reason))
    # After the unit resumes, an attempt that was stopped or unreadable counts as not ended.
    ended = {
        number: end.attempt
        for number, end in unit.attempts.ended.items()
        if end.seq > unit.resumed or not (_was_cut_short(end.attempt) or end.attempt.unreadable)
    }
    left = tuple(n for n in range(1, said.attempts.count + 1) if n not in ended)
    if said.attempts.until_proved:
        left = () if any(map(ranking.is_proved, ended.values())) else left[:1]
    spent, cut_short = budgets.of_cost(state), [*filter(_was_cut_short, ended.values())]
    if left and not spent:
        return RunAttempts(left)
    if not any(map(ranking.passes, ended.values())):
        if spent and (left or cut_short):
            return Append(e.Halted("stopped", spent))
        if len(cut_short) == len(ended):
            return Append(e.Halted("stopped", cut_short[0].report))
    if state.config.proof == "trials" and (step := _next_cross_test(unit, ended.values())):
        return step
    return Append(ranking.ranked(ended.values(), unit.attempts.cross_tests.values()))


def _next_cross_test(unit: Unit, ended: Iterable[e.Attempt]) -> CrossTest | None:
    """Only passing attempts take part, since a failing attempt's tests may be wrong."""
    if sum(each.seconds for each in unit.attempts.cross_tests.values()) > CROSS_TESTS_BUDGET:
        return None
    passing = [each for each in ended if ranking.passes(each) and each.changed]
    for author in sorted(passing, key=lambda each: each.number):
        others = tuple(each for each in passing if each is not author)
        if others and author.own_tests and author.number not in unit.attempts.cross_tests:
            return CrossTest(author, others)
    return None


def _obstacle(ranked: e.Ranked) -> str:
    """Why the unit must stop and not end, if it must. A stop keeps the attempts' copies."""
    for each in ranked.attempts:
        if each.number == ranked.winner and each.unreadable:
            return UNREADABLE.format(number=each.number, why=each.unreadable)
        if not ranked.winner and _was_cut_short(each):
            return ONE_WAS_CUT_SHORT.format(number=each.number, why=each.report)
    return ""


def _apply(state: State, unit: Unit, winner: e.Attempt) -> Effect:
    applied = unit.attempts.applied
    if applied and applied.refused and applied.seq > unit.resumed:
        causes = _causes(applied.refused)
        reason = NOT_APPLIED.format(number=winner.number, causes=causes, session=winner.session)
        return Append(e.Halted("stopped", reason))
    if unit.files.needs_checkpoint:
        return TakeCheckpoint()
    if not applied or applied.refused:
        return ApplyAttempt(winner, _applied_before(state, unit, winner))
    if winner.check and not unit.check and not unit.evidence.check_chosen_at:
        return Append(e.CheckChosen(winner.check))
    return Append(e.StateOpened(OPERATIONS[unit.operation].default_state))


def _applied_before(state: State, unit: Unit, winner: e.Attempt) -> tuple[e.Attempt, ...]:
    applied: set[str] = set()
    last = None
    for record in state.records:
        if isinstance(record, e.ApplyStarted):
            last = record.session if record.session not in applied else None
            applied.add(record.session)
        elif isinstance(record, e.ApplyFinished) and record.refused and last:
            applied.discard(last)
    others = unit.ranked.attempts if unit.ranked else ()
    return tuple(each for each in others if each.session in applied and each != winner)


def _winner(unit: Unit) -> e.Attempt:
    assert unit.ranked
    return next(each for each in unit.ranked.attempts if each.number == unit.ranked.winner)


def _was_cut_short(attempt: e.Attempt) -> bool:
    return attempt.outcome in CUT_SHORT


def _causes(refused: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for path, why in refused.items():
        by_reason.setdefault(why, []).append(path)
    return " ".join(f"{listing(tuple(paths), 5)}: {why}." for why, paths in by_reason.items())
