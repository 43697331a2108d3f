"""Attempts and readers on the screen. Their records are given, so no child really runs."""

import re

import anyio
import pytest

from skein_core import events as e
from skein_core import fold
from skein_core.rules.decider import decide
from skein_core.rules.ranking import ranked
from skein_runtime.children.shared import Family
from tests.attempted import MARKUP, attempt, ended, stamped, started, stored, whole
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio
SIZES = [(80, 24), (100, 30), (160, 50)]


def at_work(seat, events):
    seat.app.talk.working = True
    seat.agent.engine.append(*events)
    return Family(seat.agent.engine.driver), seat.records(e.ChildStarted)


@pytest.fixture
async def seat(workspace):
    async with scripted(workspace, size=(80, 24)) as seat:
        await seat.rests()
        yield seat
        seat.app.talk.working = False


async def test_each_attempt_has_one_row_until_the_table_takes_their_place(seat):
    attempts = [attempt(1), attempt(2), attempt(3)]
    family, children = at_work(seat, started(attempts))
    family.show(children[0], "Research", "read calc.sh")
    family.show(children[0], "Patch", f"edit {MARKUP}")
    seat.agent.engine.append(*ended(attempts[2]))
    await seat.sees(
        "… Attempt 1  Patch        edit <img src=x> [red]a|b",
        "… Attempt 2  Starting",
        "✓ Attempt 3  Proved       4 lines",
        "2 attempts at work",
        "$0.2500",
    )
    assert "read calc.sh" not in seat.screen and "\x1b" not in seat.screen
    seat.type("/attempts\n")
    await seat.sees("They are not ranked yet: 1 of 3 attempts ended.")
    seat.agent.engine.append(*ended(attempts[0]), *ended(attempts[1]), ranked(attempts))
    await seat.sees("→ 3  Proved", "Applying attempt 3", "$0.7500")
    assert "Attempt 2" not in seat.screen


async def test_sixteen_attempts_stay_in_view_while_one_of_them_asks(seat):
    family, children = at_work(seat, started([*map(attempt, range(1, 17))]))
    for child in children:
        family.show(child, "Patch", "edit calc.sh")
    await seat.until(lambda: seat.screen.count("Patch        edit calc.sh") == 16)
    async with anyio.create_task_group() as tasks:
        question = e.ApprovalAsked("bash", "rm x", "rm may write", rules=("bash:rm x",))
        tasks.start_soon(family.approve, children[6], question)
        await seat.sees("Attempt 7 asks: Allow bash?", "!  7  Patch")
        await seat.until(lambda: len(re.findall(r"\d  Patch", seat.screen)) == 16)
        seat.type("y\n")
    await seat.sees("…  7  Patch")


async def test_readers_go_by_their_requests(seat):
    opened = e.UserSaid("Explain."), e.UnitOpened("task", "Explain.")
    readers = (e.ChildStarted(name, "mock", request=f"Where is {name}?") for name in ("a1", "b2"))
    family, (first, second) = at_work(seat, [*opened, *readers])
    family.show(first, "Inquiry", "grep add")
    family.show(second, "answered", "")
    await seat.sees("… Where is a1?  grep add", "✓ Where is b2?  Answered", "1 reader at work")


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("count", [3, 16])
async def test_a_reopened_session_ends_in_the_table(workspace, size, count):
    attempts = [attempt(n, f"provider/model-{n % 2}") for n in range(1, count + 1)]
    async with scripted(workspace, session=stored(workspace, whole(attempts)), size=size) as seat:
        await seat.sees("Attempt 3 is chosen", "/choose N", "provider/model-1", f"${count / 4:.4f}")
        assert re.search(r"→ 3 +Proved +4 lines +\$0.2500", seat.screen)
        assert ("and 12 more" in seat.screen) == (count == 16)
        assert size[0] < 100 or f"attempt 3 chosen · {count} model" in seat.screen


async def test_a_folded_table_keeps_the_chosen_row_and_the_command_shows_all(workspace):
    attempts = [*map(attempt, range(1, 17))]
    *events, ranking, end = whole(attempts)
    events += e.Ranked(ranking.attempts, 16, "The user chose attempt 16."), end
    async with scripted(workspace, session=stored(workspace, events), size=(80, 40)) as seat:
        await seat.sees("→ 16  Failed", "and 11 more")
        assert "Not checked*" not in seat.screen
        seat.type("/attempts\n")
        await seat.until(lambda: seat.screen.count("Not checked*") == 5)


async def test_attempts_that_were_cut_short_say_what_a_message_does_to_them(workspace):
    attempts = [attempt(1), attempt(2)]
    events = [*started(attempts), *ended(attempts[0]), e.UnitEnded("interrupted", "Cut.", True)]
    async with scripted(workspace, session=stored(workspace, events), size=(80, 24)) as seat:
        await seat.sees("1 of 2 attempts ended", "a message or /cancel gives the attempts up")
        seat.agent.steer("Typed while they ran.")
        seat.type("/queue\n")
        await seat.sees("To go on with the attempts, /unqueue the message")


async def test_with_no_winner_the_advice_names_the_dialogues_commands(workspace):
    events = whole([attempt(1)])[:-1]
    events += decide(fold(stamped(events))).events
    assert "with --check" in events[-1].report
    async with scripted(workspace, session=stored(workspace, events), size=(160, 40)) as seat:
        await seat.sees("--check or /check", "/choose N applies it", "1  Failed")
        assert "--choose" not in seat.screen


async def test_one_attempt_is_shown_with_its_report(workspace):
    events = whole([attempt(1, MARKUP, changed=()), attempt(3)])
    async with scripted(workspace, session=stored(workspace, events), size=(80, 24)) as seat:
        seat.type("/attempt 1\n")
        await seat.sees("Attempt 1 · failed", "Model    <img src=x> [red]a|b", "Report 1.")
