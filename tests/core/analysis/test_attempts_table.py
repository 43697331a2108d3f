"""The table that every frontend lays out, and the rows that count children."""

from skein_core import Session
from skein_core import events as e
from skein_core.analysis.attempt_table import Table, as_typed
from skein_core.rules.ranking import ranked
from tests.attempted import attempt, stamped, whole


def test_the_table_has_the_best_first_and_says_why():
    table = Table.of(ranked([attempt(1, cost=None), attempt(2), attempt(3)]))
    assert str(table).split("\n") == [
        "  #  Verdict          Diff     Cost  Session",
        "→ 3  Proved        4 lines  $0.2500  0000000003",
        "  2  Not checked*  2 lines  $0.2500  0000000002",
        "  1  Failed        9 lines           0000000001",
        "* changed tests that were there at the start",
        "Attempt 3 is chosen: it is the only one that passes.",
    ]


def test_with_no_winner_no_row_is_marked_and_a_diff_without_lines_is_not_called_none():
    table = Table.of(ranked([attempt(1, lines=0), attempt(4, lines=0, changed=())]))
    assert "→" not in str(table) and not table.notes
    assert [row.cells["Diff"] for row in table.rows] == ["1 file", "no change"]


def test_models_that_differ_get_a_column_or_else_a_note():
    table = Table.of(ranked([attempt(1, "large"), attempt(3, "small"), attempt(4, "large")]))
    assert "Model" in table.fitted(80).head and not table.notes
    narrow = table.fitted(45)
    assert "Model" not in narrow.head and narrow.notes == ["small: 3 · large: 1, 4"]


def test_every_kind_of_row_counts_a_childs_call_once():
    session = Session(stamped(whole([attempt(1, "a"), attempt(2, "b"), attempt(3, "a")])))
    calls = [(row["model"], row["status"], row["cost"]) for row in session.calls()]
    assert calls == [(model, "child", 0.25) for model in "aba"]
    (state,) = session.states()
    facts = [state[name] for name in ("state", "calls", "input_tokens", "cost", "seconds")]
    assert facts == ["(attempts)", 3, 3000, 0.75, 6.0]
    assert session.units[0].receipt.spending.cost == 0.75


def test_a_message_is_given_back_as_it_was_typed():
    wanted = e.UserSaid("Go.", attempts=e.Attempts(2, until_proved=True))
    lines = map(as_typed, (wanted, e.UserSaid("Apply it.", choice=2), e.UserSaid("Hi")))
    assert [*lines] == ["/attempts 2 --until-proved Go.", "/choose 2", "Hi"]
