"""`next_step(case)`: the next run that is needed or, once none is, the verdict."""

from typing import Literal

from attrs import frozen

from skein_core import events as e
from skein_core.advice import OTHER_CHECK
from skein_core.clips import listing, one_line, quoted
from skein_core.evidence import failures, loading, old_tests, proving, sentences
from skein_core.evidence.failures import Failures
from skein_core.evidence.old_tests import OldTests
from skein_core.evidence.probes import Probes
from skein_core.evidence.proving import NotShown, Proof
from skein_core.evidence.run import BROKEN_EXITS, Run
from skein_core.evidence.runs import Case, Runs, Step, Unknown, Wanted, put_back

UNEXPLAINED = "it failed at the start, and no change to these files explains the pass"
MAY_HAVE_STOPPED = (
    "{} may have stopped at an old failure, and so hide a new one. A direct call of the test "
    "runner, with no fail-fast, can tell."
)
LATER = "the plan's last step gets the evidence for all of it"


@frozen
class _Finding:
    """What the trials showed about a change that broke nothing."""

    evidence: e.Evidence = "none"
    reason: str = ""  # why there is none
    is_doubtful: bool = False  # so that the pass cannot be taken at its word
    proof: Proof | None = None
    rests_on_a_copy: bool = False  # the pass without the change was seen only there


def next_step(case: Case) -> Step | e.Judged:
    compared = case.compared
    if compared.protected or case.check is None:
        changed = old_tests.untried(compared).changed
        if not compared.protected:
            return e.Judged("unchecked", tests_changed=changed, verdict="unchecked")
        reason = "protected files changed"
        grounds = f"{reason} ({listing(compared.protected, 5)})."
        return e.Judged("failed", "none", reason, changed, verdict="failed", grounds=grounds)
    try:
        return _Judge(Runs(case, case.check.command), case.check).judged()
    except Wanted as wanted:
        return wanted.step


class _Judge:
    def __init__(self, runs: Runs, check: e.Check) -> None:
        self.runs, self.check = runs, check
        self.case, self.compared, self.run = runs.case, runs.compared, runs.check
        self.failures, self.finding = Failures(), _Finding()
        self.old, self.probes = old_tests.untried(runs.compared), Probes(runs)

    def judged(self) -> e.Judged:
        run, command = self.run, quoted(self.check.command)
        # A plan's step often has to make the file that its check names.
        is_broken = self.check.by != "user" and run.exit_code in BROKEN_EXITS
        if is_broken or (run.cannot_start and self.check.by != "plan"):
            return self._cannot_start()
        if run.exit_code and not (run.failed or run.ran_no_test):
            aside = ", though no test fails" if run.tests else ""
            return self._say("failed", f"{command} exits {run.exit_code}{aside}.")
        found = self.failures = failures.find(self.runs)
        if found.broke:
            return self._say("failed", sentences.broke(found))
        if found.green_at_start:
            broken = quoted(found.green_at_start[0])
            return self._say("failed", f"{broken} passes without this change and fails with it.")
        if run.failed and not run.exit_code:
            new = sentences.broke(found) if found.untraced else ""
            return self._say("unchecked", f"{command} exits 0, though tests fail. {new}".strip())
        if found.untraced.keys() & run.failed.keys():
            return self._say("failed", sentences.broke(found))
        if run.failed and not _is_complete(run):
            return self._say("failed", MAY_HAVE_STOPPED.format(command))
        if run.failed and run.tests and run.tests.misses_coverage:
            return self._say("failed", f"{command} misses its threshold of coverage.")
        self._weigh()
        if not self.finding.proof:
            failures.confirm_old(self.runs, found)
        self._probe()
        if self.case.require_tested and not (self.finding.proof or self.case.is_step):
            self.probes.of_the_rest(self.finding.evidence == "passed_before")
        return self._without_a_new_failure()

    def _cannot_start(self) -> e.Judged:
        """That is no failure of the change, unless the user's check did start before it."""
        run = self.run
        cause = one_line(run.cannot_start, 160) or f"exit {run.exit_code}"
        grounds = f"{quoted(run.command)} cannot start ({cause.rstrip('.')})"
        try:
            start = self.runs.result(run.command, "start") if self.check.by == "user" else run
        except Unknown:
            start = run
        if start is not run and not start.cannot_start:
            return self._say("failed", f"{grounds}, though it did before this change.")
        return self._say("unchecked", f"{grounds}. {OTHER_CHECK}.")

    def _weigh(self) -> None:
        failing = {*self.failures.failing, *self.failures.former_names}
        if self.case.is_step and not failing:
            self.finding, self.old = _Finding(reason=LATER), OldTests("unknown", ())
            return
        try:
            self.finding = self._search(failing)
        except Unknown as why:
            self.finding = _Finding(reason=str(why), is_doubtful=isinstance(why, NotShown))
        is_proved = self.finding.proof is not None
        self.old = old_tests.find(self.runs, failing, is_proved)
        if self.old.failed_at_start:
            self.finding = _Finding("tests_only", is_doubtful=True)
        elif self.finding.evidence == "passed_before":
            has_passed = not (self.run.is_red or self.run.ran_no_test)
            self.finding = (self._doubt() or self.finding) if has_passed else _Finding()

    def _probe(self) -> None:
        finding, is_a_test = self.finding, self.run.is_test or self.check.by != "model"
        if finding.proof:
            if not self.probes.after_a_proof(finding.proof):
                self.finding = _Finding(reason=sentences.only_a_name(finding.proof))
        elif (
            finding.evidence == "passed_before" and is_a_test and put_back(self.compared, "broken")
        ):
            try:
                is_loaded = loading.is_loaded(self.runs)
            except Unknown as why:
                if finding.rests_on_a_copy and self.compared.copying.elsewhere:
                    self.finding = _Finding(reason=f"{loading.MAY_LOAD_THE_ORIGINAL}, and {why}")
                return
            if not is_loaded:
                self.finding = _Finding(reason=loading.not_loaded(self.runs), is_doubtful=True)
            self.probes.without_a_proof(is_loaded)

    def _search(self, failing: set[str]) -> _Finding:
        run = self.run
        if not self.compared.known:
            raise Unknown("without checkpoints, the starting files are unknown")
        if run.ran_no_test or not put_back(self.compared, "old_code"):
            return _Finding("passed_before")
        found = proving.search(self.runs, failing)
        if found.proof:
            return _Finding("proved", proof=found.proof)
        for before in found.without_change:
            if before.command == run.command and before.tests and run.tests:
                skipped = run.tests.skipped - before.tests.skipped
                if skipped > 0 and self.runs.same_files(before.files, "old_code"):
                    raise NotShown(f"this change makes it skip {skipped:,} more of its tests")
            if self._ran_fewer_tests(before):
                raise Unknown("some of its tests did not run on the starting code")
        in_copies = all(before.in_copy for before in found.without_change)
        return _Finding("passed_before", rests_on_a_copy=in_copies)

    def _ran_fewer_tests(self, before: Run) -> bool:
        """As where the change brings a feature switch, and its tests are behind that."""
        if before.tests is None or not self.runs.same_files(before.files, "old_code"):
            return False
        if before.command != self.run.command:
            return before.ran_no_test and not self.runs.trial(before.command, "final").ran_no_test
        return bool(self.run.tests and before.tests.count < self.run.tests.count)

    def _doubt(self) -> _Finding | None:
        """Why a check that passes without the change to the code may not have passed before."""
        compared, is_users = self.compared, self.check.by == "user"
        if any(each.inline == "changed" and each.role != "test" for each in compared.changes):
            reason = "its changed tests cannot be told apart from the changed code"
            return _Finding(reason=reason, is_doubtful=not is_users)
        if self.old.result == "unknown" and self.old.changed:
            return _Finding(
                reason="its changed tests were not tried as they were", is_doubtful=True
            )
        before = [run for run in self.runs.baselines() if run.command == self.run.command]
        if compared.unsaved and all(run.is_red for run in before):
            unsaved = listing(compared.unsaved, 5)
            reason = f"that may rest on files that no checkpoint holds: {unsaved}"
            return _Finding(reason=reason, is_doubtful=True)
        if any(run.is_red for run in before):
            return _Finding(reason=UNEXPLAINED, is_doubtful=not is_users)
        return None

    def _without_a_new_failure(self) -> e.Judged:
        run, found, finding = self.run, self.failures, self.finding
        command = quoted(self.check.command)
        if run.ran_no_test:
            return self._say("unchecked", f"{command} ran no test.")
        if unclear := (*found.unsettled, *(() if finding.proof else found.red_at_start)):
            grounds = f"{command} passes, but took the place of {quoted(unclear[0])}, which fails."
            return self._say("unchecked", grounds)
        if found.untraced and run.failed:
            # Only the user's check still makes `skein run` exit 1 without the verdict Failed.
            says_nothing = found.code_is_not_loaded and self.check.by == "user"
            return self._say("unchecked" if says_nothing else "failed", sentences.broke(found))
        if found.untraced:
            return self._say("unchecked", f"{command} passes, but {sentences.broke(found)}")
        if self.case.protects and not self.compared.known:
            return self._say("unchecked", "without checkpoints, protected files may have changed.")
        proved = finding.proof and sentences.proved(finding.proof, found)
        # Only failures of the user's check need their leave. The model may pick its own tests.
        may_fail = self.case.allow_old_failures or self.check.by == "model" or not run.failed
        if self.case.require_tested and (lack := self._lack_of_tests()) and may_fail:
            return self._say("unchecked", f"{lack} {proved or ''}".strip())
        if proved and may_fail:
            return self._say("proved", proved)
        if run.failed or found.old:
            return self._say("no_worse", proved or "")
        if finding.evidence == "tests_only":
            return self._say("unchecked", f"the changes to tests alone make {command} pass.")
        if self.old.result == "fail":
            return self._say("unchecked", f"{command} passes only because old tests were changed.")
        if finding.is_doubtful:
            return self._say("unchecked", f"{command} passes, but {_first_clause(finding.reason)}.")
        passes = sentences.passes(run, self.compared, _first_clause(finding.reason))
        return self._say(
            "passes" if run.is_test or self.check.by != "model" else "unchecked", passes
        )

    def _lack_of_tests(self) -> str:
        states = {mark.state for mark in self.probes.marks}
        if "untested" in states:
            return "no test notices some of the changed lines."
        return "some of the changed lines were not tried." if "untried" in states else ""

    def _say(self, verdict: e.Verdict, grounds: str) -> e.Judged:
        found, finding, tests = self.failures, self.finding, self.run.tests
        rest = sentences.the_rest(tests, found, finding.proof, self.old.changed)
        if tests:
            fixed = tuple(test.name for test in finding.proof.fixed) if finding.proof else ()
            failing = (*found.broke, *found.untraced), tuple(found.old), tuple(found.flaky)
            results = e.Tests(fixed, *failing, tests.passed, tests.skipped)
        return e.Judged(
            _outcome(verdict, self.check),
            finding.evidence,
            finding.reason or found.why,
            self.old.changed,
            self.old.result,
            found.red_at_start,
            found.green_at_start,
            verdict,
            " ".join(filter(None, (grounds, *rest))),
            results if tests else None,
            marks=self.probes.marks,
        )


def _outcome(verdict: e.Verdict, check: e.Check) -> Literal["verified", "unchecked", "failed"]:
    if verdict == "proved" or (verdict == "passes" and check.by == "user"):
        return "verified"
    return "failed" if verdict in ("no_worse", "failed") else "unchecked"


def _is_complete(run: Run) -> bool:
    """Whether a red run shows all of its failures."""
    if run.tests is None or run.tests.stopped_early:
        return False
    return run.tests.runner == "junit" or (run.call is not None and run.call.complete)


def _first_clause(reason: str) -> str:
    return reason.partition(". ")[0]
