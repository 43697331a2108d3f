"""Which of the changed lines the tests notice. Each probe alters some, and runs tests on that."""

import math
from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve

from skein_core import events as e
from skein_core.evidence import loading, sentences
from skein_core.evidence.proving import Proof
from skein_core.evidence.run import CANNOT_RUN, Run
from skein_core.evidence.runs import Runs, Unknown, Wanted, put_back
from skein_core.evidence.untestable import is_only_prose

LEAST_BUDGET = 30  # seconds that the probes share, unless one run of the check takes longer
MUTANTS = 6  # trials, among which the mutations of the new code are shared out
NEAR = 6  # lines between two hunks that git would show as one
SLOWDOWN, GRACE = 5, 10  # a probe hangs if it takes so many times as long, plus so many seconds

NO_TEST = "no test notices if this is taken back"
NO_CHANGED_TEST = "the changed tests do not notice if this is taken back; no others were tried"
NO_MUTATION = "no mutation of this is noticed"
NO_LOAD = "no test loads this file"
NO_PROOF = "there is no proof to start from"
NO_TIME = "there was no time left to try this"
DOES_NOT_LOAD = "without this, the tests do not build or load"

Group = tuple[e.Alteration, ...]  # those of one trial


class Probes:
    def __init__(self, runs: Runs) -> None:
        self._runs, case = runs, runs.case
        is_thorough = case.deep or case.require_tested
        self._left = math.inf if is_thorough else max(LEAST_BUDGET, runs.check.seconds)
        self._why_not = NO_TIME  # a probe gave no result
        self._marks: dict[e.Alteration | e.Mark, e.Mark] = {}

    @property
    def marks(self) -> tuple[e.Mark, ...]:
        return tuple(sorted(self._marks.values(), key=lambda m: (m.lines.path, m.lines.start)))

    def after_a_proof(self, proof: Proof) -> bool:
        """Whether the proof stands."""
        if not (found := self._inspected()):
            return True
        self._marks = {mark: mark for mark in found.marks}
        hunks, mutations = (_of_kind(found, kind) for kind in ("hunk", "mutation"))
        if proof.lacks_a_name and self._none_is_noticed(proof.command, mutations):
            mutated = (hunk for hunk in hunks if any(_holds(hunk, each) for each in mutations))
            self._mark(list(mutated), "untested", NO_MUTATION)
            return False
        code = [c.path for c in put_back(self._runs.compared, "old_code")]
        if len(hunks) == 1 and all(p == hunks[0].lines.path or is_only_prose([p]) for p in code):
            self._mark(hunks, "noticed", _by(proof.fixed))
        else:
            self._sift(proof.command, hunks, _of_kind(found, "import"))
        if self._runs.case.deep:
            noticed = [hunk for hunk in hunks if self._marks[hunk].state == "noticed"]
            self._sift(proof.command, [m for m in mutations if any(_holds(h, m) for h in noticed)])
        return True

    def without_a_proof(self, is_any_loaded: bool) -> None:
        """Finds the changed files that no test loads."""
        runs, paths = self._runs, [c.path for c in put_back(self._runs.compared, "broken")]
        self._left -= sum(run.seconds for run in runs.case.runs if run.files == "broken")
        if (is_any_loaded and len(paths) == 1) or not (found := self._inspected()):
            return
        by_file: dict[str, list[e.Alteration]] = {}
        for hunk in _of_kind(found, "hunk"):
            by_file.setdefault(hunk.lines.path, []).append(hunk)
        if not is_any_loaded:
            return self._mark([h for hunks in by_file.values() for h in hunks], "untested", NO_LOAD)
        breaks = [(e.Alteration("break", hunks[0].lines),) for hunks in by_file.values()]
        for path, run in zip(
            by_file, self._try(runs.check, breaks, may_be_quick=True), strict=True
        ):
            if run is None:
                self._mark(by_file[path], "untried", self._why_not)
            elif run.exit_code is not None and loading.notices(runs, run, [path]) is False:
                self._mark(by_file[path], "untested", NO_LOAD)

    def of_the_rest(self, passes_without: bool) -> None:
        """Marks the hunks that are left where there is no proof."""
        if found := self._inspected():
            rest = [hunk for hunk in _of_kind(found, "hunk") if hunk not in self._marks]
            self._marks |= {mark: mark for mark in found.marks if mark.state == "untried"}
            if passes_without:
                self._mark(rest, "untested", NO_TEST)
            else:
                self._mark(rest, "untried", NO_PROOF)

    def _inspected(self) -> e.Inspected | None:
        with suppress(Unknown):
            found = self._runs.inspected()
            self._left -= found.seconds
            return found
        return None

    def _none_is_noticed(self, command: str, mutations: list[e.Alteration]) -> bool:
        """A mutant that does not build counts neither way."""
        usual, built = self._runs.result(command, "final"), 0
        mutants = [tuple(mutations[first::MUTANTS]) for first in range(len(mutations))[:MUTANTS]]
        for mutant in mutants:
            (run,) = self._try(usual, [mutant])
            if run is None or (how := _how_noticed(run, usual)) not in (None, DOES_NOT_LOAD):
                return False
            built += how is None
        return built * 2 > len(mutants)

    def _sift(
        self, command: str, alterations: list[e.Alteration], imports: Sequence[e.Alteration] = ()
    ) -> None:
        """The proof's own tests try each. All that they miss is then put before the others."""
        check, usual = self._runs.check, self._runs.result(command, "final")
        spare = check.seconds if command != check.command and check.seconds < self._left / 2 else 0
        self._left -= spare
        missed = self._unnoticed(usual, [(each,) for each in alterations])
        missed += self._unnoticed_in_company(usual, alterations, imports)
        self._left += spare
        if command == check.command:
            return self._mark(_all_of(missed), "untested", NO_TEST)
        while missed:
            missed = self._widen(missed)

    def _unnoticed_in_company(
        self, usual: Run, alterations: list[e.Alteration], imports: Sequence[e.Alteration]
    ) -> list[Group]:
        """A hunk may be needed to build only because of its neighbours, or of a new import."""
        clusters: list[Group] = []
        for each in alterations:
            if each in self._marks and self._marks[each].note == DOES_NOT_LOAD:
                last = clusters[-1][-1].lines if clusters else None
                is_near = (
                    last and last.path == each.lines.path and each.lines.start - last.end <= NEAR
                )
                clusters.append((*clusters.pop(), each) if is_near else (each,))
        missed = []
        for cluster in clusters:
            own = tuple(each for each in imports if each.lines.path == cluster[0].lines.path)
            for group in (g for g in dict.fromkeys([cluster, cluster + own]) if len(g) > 1):
                (run,) = self._try(usual, [group])
                how = _how_noticed(run, usual) if run else DOES_NOT_LOAD
                if how is None:
                    missed.append(group)
                if how != DOES_NOT_LOAD:
                    self._mark(group, "noticed", how or "")
                    break
        return missed

    def _widen(self, missed: list[Group]) -> list[Group]:
        """Runs more tests without all of these. Returns those that are still to be decided."""
        runs, check = self._runs, self._runs.check
        wide, is_whole = check, check.seconds <= self._left
        if not is_whole and (changed_tests := runs.changed_tests()):
            wide = evolve(check, command=changed_tests, seconds=self._left / 2)
        (run,) = self._try(wide, [_all_of(missed)])
        if run and _how_noticed(run, check, by_count=False):
            return self._explain(run, missed)
        self._mark(_all_of(missed), "untested", NO_TEST if run and is_whole else NO_CHANGED_TEST)
        # One may have hidden another, so each is tried alone while there is time.
        for group, alone in zip(missed, self._try(wide, missed) if run else (), strict=False):
            if alone and (how := _how_noticed(alone, check, by_count=False)):
                self._mark(group, "noticed", how)
        return []

    def _explain(self, run: Run, groups: list[Group]) -> list[Group]:
        """The run noticed that all of these were altered. Returns those that it may have missed."""
        runs = self._runs
        new = [test for name, test in run.failed.items() if name not in runs.check.failed]
        try:  # a test that needs the network fails in every copy
            usual = runs.trial(runs.by_name(run, new) or run.command, "final")
        except Unknown as why:
            self._mark(_all_of(groups), "untried", str(why))
            return []
        self._left -= usual.seconds
        missed = self._unnoticed(usual, groups)
        if usual.command == run.command or (new and all(t.name in usual.failed for t in new)):
            self._mark(_all_of(missed), "untested", NO_TEST)
        elif len(missed) == len(groups):
            self._mark(_all_of(groups), "noticed", f"{_by(new)}, but only in a wider trial")
        else:
            return missed
        return []

    def _unnoticed(self, usual: Run, groups: list[Group]) -> list[Group]:
        """Tries each with the command of `usual`, and marks the others."""
        missed = []
        for group, run in zip(groups, self._try(usual, groups), strict=True):
            if run is None:
                self._mark(group, "untried", self._why_not)
            elif how := _how_noticed(run, usual):
                self._mark(group, "noticed", how)
            else:
                missed.append(group)
        return missed

    def _try(
        self, usual: Run, groups: Sequence[Group], may_be_quick: bool = False
    ) -> list[Run | None]:
        """Runs with the command of `usual`. One with no exit code has hung."""
        runs, command, results = self._runs, usual.command, list[Run | None]()
        known = {run.alterations: run for run in runs.known(command, "altered")}
        at_once, hangs = runs.compared.copying.at_once, SLOWDOWN * usual.seconds + GRACE
        for first in range(0, len(groups), at_once):
            batch = groups[first : first + at_once]
            missing = [group for group in batch if group not in known]
            if missing and self._left > (1 if may_be_quick else usual.seconds):
                self._want(command, missing, min(self._left, hangs))
            self._left -= max((known[g].seconds for g in batch if g in known), default=0)
            for run in map(known.get, batch):
                has_ended = run and run.exit_code not in (None, *CANNOT_RUN)
                results.append(run if has_ended or (run and run.seconds >= hangs) else None)
        return results

    def _want(self, command: str, groups: list[Group], timeout: float) -> None:
        try:
            trial = self._runs.new_trial(command, "altered")
        except Unknown as why:
            self._why_not = str(why)
            return
        timeout = min(timeout, trial.timeout)
        first, *rest = (evolve(trial, timeout=timeout, alterations=group) for group in groups)
        raise Wanted(evolve(first, beside=tuple(rest)))

    def _mark(self, alterations: Sequence[e.Alteration], state: e.MarkState, note: str) -> None:
        for each in alterations:
            if each.kind == "hunk":
                self._marks[each] = e.Mark(each.lines, state, note)
            elif each.kind == "mutation" and state != "noticed":
                missed = f"no test notices {each.what}"
                self._marks[each] = e.Mark(
                    each.lines, state, note if state == "untried" else missed
                )


def _how_noticed(run: Run, usual: Run, by_count: bool = True) -> str | None:
    if run.exit_code is None:
        return "without this, the tests do not end"
    new = [test for name, test in run.failed.items() if name not in usual.failed]
    if named := [test for test in new if test.title]:
        return _by(named)
    if new or (run.is_red and usual.tests and (run.tests is None or run.ran_no_test)):
        return DOES_NOT_LOAD
    if run.is_red and not (run.failed or usual.is_red):
        return _by(())
    is_short = by_count and run.tests and usual.tests and run.tests.count < usual.tests.count
    return "without this, fewer tests run" if is_short else None


def _by(tests: Sequence[e.FailedTest]) -> str:
    return (
        sentences.names(tests, "notices this", "notice this") if tests else "the check notices this"
    )


def _all_of(groups: list[Group]) -> Group:
    return tuple(dict.fromkeys(each for group in groups for each in group))


def _of_kind(found: e.Inspected, kind: str) -> list[e.Alteration]:
    return [each for each in found.alterations if each.kind == kind]


def _holds(hunk: e.Alteration, mutation: e.Alteration) -> bool:
    return hunk.lines.path == mutation.lines.path and hunk.cut[0] <= mutation.cut[0] < hunk.cut[1]
