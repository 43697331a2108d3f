"""The five verdicts on the screen, and the trials that nobody waits for."""

import re

import pytest

from skein_core import events as e
from skein_runtime import call
from tests import calculator, shop
from tests.attempted import attempt, ended, started
from tests.shop import FIX, UNITTEST
from tests.tui.seat import scripted
from tests.verdicts import COLOURS, HELD, HOLD, ODD_NAME, prepare, trust_odd_shop

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def trials(workspace):
    calculator.need_trials(workspace)


def colours_of(seat, text):
    """One for each place where a pane has it."""
    entries = (entry for pane in seat.app.panes for entry in pane.entries)
    segments = (segment for entry in entries for row in entry.rows(200) for segment in row)
    return [s.style.color.name for s in segments if s.text.strip(" ✓~?✗■") == text]


@pytest.mark.slow
@pytest.mark.parametrize("headline", COLOURS)
async def test_every_pane_has_the_same_headline_and_only_a_proof_is_green(workspace, headline):
    steps, check = prepare(workspace, headline)
    async with scripted(workspace, *steps, check=check, message="go", size=(200, 50)) as seat:
        await seat.sees(f" {headline}  ", f"task 1 {headline}  go")
        assert colours_of(seat, headline) == [COLOURS[headline]] * 3
        assert ("no test ran; chosen by" in seat.screen) == (headline == "Not checked")


async def test_a_proved_fix_takes_four_rows_at_most_and_the_message_stands_once(workspace):
    shop.create(workspace)
    tests = "".join(
        f"    def test_{n}_{'the_total_of_one_price_is_that_price_' * 2}(self):\n"
        "        self.assertEqual(cart.total([4]), 4)\n"
        for n in range(3)
    )
    new = call("write", path=f"tests/test_{'long_' * 12}name.py", content=shop.HEAD + tests)
    steps, settings = ([FIX, new], "Mended."), {"check": UNITTEST, "size": (80, 24)}
    async with scripted(workspace, *steps, message="Mend the total", **settings) as seat:
        await seat.sees("✓ Proved", "and 2 more", "Changed  cart.py (+1)")
        await seat.rests()
        assert seat.where("Changed")[1] - seat.where("✓ Proved")[1] < 4
        assert seat.screen.count("Mend the total") == 1
        assert not re.search(r"(?i)\b(unit|route|tape|unknown)\b", seat.screen)


async def test_an_attempt_that_passes_without_a_proof_is_not_green(workspace):
    attempts = [attempt(3), attempt(6, evidence="passed_before"), attempt(1, outcome="stopped")]
    async with scripted(workspace, size=(200, 50)) as seat:
        await seat.rests()
        seat.app.talk.working = True
        seat.agent.engine.append(
            *started(attempts), *(end for each in attempts for end in ended(each))
        )
        await seat.sees("✓ Attempt 3  Proved", "~ Attempt 6  Tests pass", "■ Attempt 1  Stopped")
        seat.app.talk.working = False
        for headline, colour in ("Proved", "green"), ("Tests pass", "yellow"), ("Stopped", "red"):
            assert colours_of(seat, headline) == [colour] * 2


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (160, 40)])
async def test_the_report_shows_during_a_trial_esc_keeps_the_pass_and_verify_proves_it(
    workspace, size
):
    shop.create(workspace, shop.FILES | HELD)
    async with scripted(workspace, FIX, "Mended.", check=UNITTEST, message="go", size=size) as seat:
        await seat.sees("● Mended.", "Trial with the starting code")
        await seat.press("escape")
        await seat.sees("~ Tests pass  3 ran")
        await seat.rests()
        assert seat.screen.count("● Mended.") == 1 and "Cut short" not in seat.screen
        assert not seat.agent.engine.unfinished and not seat.records(e.TrialFinished)
        (workspace / HOLD).unlink()
        seat.type("/verify\n")
        await seat.sees("✓ Proved  test_held fails without")


@pytest.mark.slow
async def test_the_name_of_a_test_stays_text(workspace):
    trust_odd_shop(workspace)
    async with scripted(workspace, FIX, "Done.", message="go", size=(200, 50)) as seat:
        await seat.sees(f"✓ Proved  “{ODD_NAME}")
        assert "\x9b" not in seat.screen


@pytest.mark.slow
async def test_the_receipt_and_the_review_screen_mark_the_hunks(workspace):
    shop.create(workspace)
    steps = [FIX, shop.edit("cart.py", "{cents}", "{abs(cents)}"), shop.NEW_TEST], "Mended."
    async with scripted(workspace, *steps, check=UNITTEST, message="go", size=(200, 50)) as seat:
        await seat.sees("cart.py:6: no test notices")
        await seat.rests()
        seat.type("/diff\n")
        await seat.sees(
            "M cart.py !", "✓ Noticed, line 2: test_one notices this", "! Untested, line 6"
        )


@pytest.mark.slow
async def test_the_review_screen_opens_on_the_lines_to_read_and_goes_to_the_next(workspace):
    shop.create(workspace)
    filler = "".join(f"# note {number}\n" for number in range(40))
    with (workspace / "cart.py").open("a") as file:
        file.write(f"{filler}def first():\n    return 1\n{filler}def second():\n    return 2\n")
    untested = [shop.edit("cart.py", f"return {n}\n", f"return {n}0\n") for n in (1, 2)]
    steps = [call("write", path="a.md", content="Notes."), FIX, *untested, shop.NEW_TEST], "Mended."
    async with scripted(workspace, *steps, check=UNITTEST, message="go", size=(80, 18)) as seat:
        await seat.sees("no test notices")
        await seat.rests()
        seat.type("/diff\n")
        await seat.sees("n: next lines to read", "return 10")
        for shown, hidden in ("return 20", "return 10"), ("return 10", "return 20"):
            await seat.press("n")
            await seat.sees(shown)
            assert hidden not in seat.screen
