"""Sessions with children, made of events alone, for the tests of what is shown."""

from datetime import UTC, datetime, timedelta

from skein_core import events as e
from skein_core.journal import codec
from skein_core.reducer import apply
from skein_core.rules.ranking import ranked
from skein_core.state import State
from skein_runtime.store import sessions
from skein_runtime.store.journal import Journal
from skein_runtime.store.secrets import Secrets

MARKUP = "<img src=x> [red]a|b\x1b[2J"
ENDS = [
    {"outcome": "failed", "lines": 9},
    {"outcome": "unchecked", "evidence": "tests_only", "tests_changed": ("test.sh",), "lines": 2},
    {"outcome": "verified", "evidence": "proved", "lines": 4},
]


def attempt(number, model="mock", **more):
    facts = {"changed": ("calc.sh",), "calls": 1, "cost": 0.25} | ENDS[(number - 1) % 3] | more
    return e.Attempt(number, f"{number:010x}", model, report=f"Report {number}.", **facts)


def started(attempts):
    return [
        e.UserSaid("Fix add.", attempts=e.Attempts(len(attempts))),
        e.UnitOpened("attempts", "Fix add."),
        *(e.ChildStarted(each.session, each.model, each.number) for each in attempts),
    ]


def ended(attempt):
    paid = e.ChildCalled(attempt.session, e.Usage(1000, 400, 50), attempt.cost)
    return [paid, e.AttemptEnded(attempt)]


def whole(attempts):
    ends = [event for each in attempts for event in ended(each)]
    return [*started(attempts), *ends, ranked(attempts), e.UnitEnded("verified", "It adds.")]


def stamped(events):
    """As records, one a second."""
    state, start = State(), datetime(2026, 1, 1, tzinfo=UTC)
    for second, event in enumerate([e.SessionStarted("parent", "/work"), *events]):
        state = apply(state, codec.stamp(state, event, start + timedelta(seconds=second)))
    return list(state.records)


def stored(workspace, events):
    journal = Journal(sessions.new_folder(), Secrets())
    for event in (e.SessionStarted(journal.folder.name, str(workspace)), *events):
        journal.append(event)
    journal.close()
    return journal.folder
