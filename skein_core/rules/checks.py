"""The check: when a run of it still counts, what a failure leads to, and the outcome."""

import re
from pathlib import PurePosixPath

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.effects import Append, Effect, RunCheck
from skein_core.state import State, Unit, checks_answers
from skein_core.transitions import OPERATIONS, STATES

MAX_FAILURES = 5  # of a check that the model did not choose
BROKEN_EXITS = (126, 127, 141)  # not executable, not found, broken pipe

_PROSE_SUFFIXES = {".md", ".markdown", ".rst", ".txt", ".adoc", ".asciidoc", ".org", ".rdoc"}
_PROSE_NAMES = {"readme", "license", "licence", "notice", "authors", "changelog", "changes", "news"}
_BY_PRODUCT = re.compile(
    r"(^|/)(\.coverage(\.[^/]+)?|coverage\.(xml|out)|junit[^/]*\.xml|[^/]+\.log)$"
    r"|(^|/)(htmlcov|\.nyc_output|\.hypothesis)/"
)
_CODE_AS_TXT = ("requirements", "constraints", "cmakelists")


def broken(run: e.CheckFinished) -> bool:
    return run.check.by != "user" and run.exit_code in BROKEN_EXITS


def verdict(unit: Unit) -> e.CheckFinished | None:
    """The latest run, if it still speaks for the files as they are."""
    run = unit.last_run
    if not run or run.baseline or run.seq < unit.touched or _is_to_be_repeated(unit, run):
        return None
    same_files = run.fingerprint == unit.fingerprint
    if run.seq > unit.replied and (run is unit.runs[-1] or same_files):
        return run
    if run.exit_code == 0:
        return run if same_files and run.fingerprint else None
    only_reported = not STATES[unit.visits[-1].state].tools
    return run if same_files and only_reported else None


def _is_to_be_repeated(unit: Unit, run: e.CheckFinished) -> bool:
    """A pass during which files changed may not hold for them, so the check runs once more."""
    if run.exit_code or not run.changed:
        return False
    before = [past for past in unit.runs if past.check == run.check and not past.baseline][-2:-1]
    return run.called or not any(
        past.changed and not past.exit_code and past.seq > unit.touched for past in before
    )


def is_current(unit: Unit, record: e.Compared | e.Judged) -> bool:
    """Whether nothing has happened since that bears on the evidence."""
    latest = unit.runs[-1].seq if unit.runs else 0
    return record.seq > max(latest, unit.touched, unit.check_chosen)


def judgement(unit: Unit) -> e.Judged | None:
    return next((each for each in unit.judgements[-1:] if is_current(unit, each)), None)


def run_check(unit: Unit, check: e.Check) -> Effect:
    match unit.approval:
        case e.ApprovalAnswered(answer="nobody"):
            reason = f"The check needs approval, and nobody is there to give it: {check.command}"
            return Append(e.Halted("stopped", reason))
        case e.ApprovalAnswered(answer="no", reason=reason):
            text = prompts.CHECK_DECLINED.format(command=check.command, reason=reason)
            return Append(e.CheckChosen(None), e.Noted("check", text.strip()))
    return RunCheck(check, approved=check.by == "user" or check.command in unit.approved)


def failing(run: e.CheckFinished) -> bool:
    return run.exit_code != 0 and not broken(run)


def sends_back(unit: Unit, run: e.CheckFinished) -> bool:
    """The model's own check does so only once, as the suite may have been red before."""
    counted = [past for past in unit.runs if not (past.baseline or past.called or past.replaced)]
    failures = sum(failing(past) and past.check.by == run.check.by for past in counted)
    return failing(run) and failures < (2 if run.check.by == "model" else MAX_FAILURES)


def worth_mending(unit: Unit, tries: int) -> bool:
    return sum(broken(run) and not run.called for run in unit.runs) < tries


def lacks_baseline(unit: Unit) -> bool:
    """The user's check runs once before the work, unless files have changed already."""
    theirs = unit.check is not None and unit.check.by == "user"
    untried = not (unit.last_run or work(unit))
    return theirs and untried and OPERATIONS[unit.operation].changes_files


def work(unit: Unit) -> list[str]:
    """The changed files, without what a test run leaves behind."""
    return [path for path in unit.worked if not is_by_product(path)]


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def may_have_changed_files(unit: Unit) -> bool:
    """With checkpoints off, there is no telling what a command did."""
    return bool(work(unit) or (unit.acted and unit.fingerprint is None))


def expects_a_pass(unit: Unit) -> bool:
    """Otherwise the unit only answered a question, which a red check must not turn into an edit."""
    return may_have_changed_files(unit) or (
        unit.chosen and OPERATIONS[unit.operation].changes_files
    )


def says_nothing(state: State, unit: Unit) -> bool:
    """Whether the unit has a check that could say nothing about it, as it changed no file."""
    if unit.check is None or unit.item is not None or may_have_changed_files(unit):
        return False
    if unit.check.by == "model":
        return not (unit.chosen or unit.ignored)
    return not checks_answers(state.config)


def is_prose(path: str) -> bool:
    name = PurePosixPath(path.lower())
    if name.suffix == ".txt" and (
        name.name.startswith(_CODE_AS_TXT) or name.parent.name in _CODE_AS_TXT
    ):
        return False
    return name.suffix in _PROSE_SUFFIXES or name.name in _PROSE_NAMES


def replaceable(unit: Unit) -> bool:
    if unit.check is None or unit.check.by == "model":
        return True
    return unit.last_run is not None and broken(unit.last_run)


def replaced(unit: Unit) -> tuple[e.CheckFinished, ...]:
    """The last runs of the checks that were failing when another took their place."""
    own = unit.check is not None and unit.check.by == "model"
    latest = {run.check.command: run for run in unit.runs if own or not run.called}
    current = unit.check and unit.check.command
    return tuple(run for command, run in latest.items() if failing(run) and command != current)


def rerun_of_replaced(unit: Unit) -> RunCheck | None:
    """A red check that the model replaced is forgotten if it passes on the final files."""
    if unit.check is None or unit.check.by != "model":
        return None
    stale = (run for run in replaced(unit) if run.seq < unit.touched)
    return next((RunCheck(run.check, approved=True) for run in stale), None)


def outcome(unit: Unit) -> e.Outcome:
    if judged := judgement(unit):
        return judged.outcome
    run = verdict(unit)
    if run is None or broken(run):
        return "unchecked"
    if run.exit_code:
        return "failed"
    return "unchecked" if run.check.by == "model" and replaced(unit) else "verified"
