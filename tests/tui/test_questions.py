import anyio
import pytest

from skein_core import events as e
from skein_runtime import call
from skein_tui import question
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio


def asking(workspace, command="touch made", **settings):
    return scripted(workspace, call("bash", command=command), "Done.", op="revision", **settings)


async def ask_before_edits(seat, message):
    seat.type("/mode ask-edits\n")
    await seat.sees("ask before edits")
    await seat.rests()
    seat.type(f"{message}\n")


async def test_what_was_being_typed_as_an_approval_appears_does_not_answer_it(workspace):
    async with asking(workspace) as seat:
        seat.type("go\nye")
        await seat.sees("Allow bash?")
        seat.type("s\n\nyes, and more\n")
        await seat.sees("waiting: yes ", "waiting: yes, and more")
        seat.type("two")
        await seat.press("ctrl+j")
        await anyio.sleep(question.GRACE)
        await seat.press("down", "enter")
        await seat.sees("waiting: two")
        assert seat.answers == []
        seat.type("n use make\n")
        await seat.until(lambda: seat.answers == [("no", "use make")])
    assert not (workspace / "made").exists()


async def test_once_is_an_answer(workspace):
    async with asking(workspace, message="go") as seat:
        await seat.sees("Allow bash?")
        seat.type("once\n")
        await seat.sees("Done.")
    assert seat.answers == [("once", "")] and (workspace / "made").exists()


async def test_arrows_choose_only_after_a_moment_and_keep_the_draft(workspace, monkeypatch):
    monkeypatch.setattr(question, "GRACE", 60)
    async with asking(workspace, message="go") as seat:
        await seat.sees("Allow bash?")
        await seat.press("down", "enter")
        await seat.pilot.click(offset=seat.where("Allow once"))
        assert seat.answers == []
        monkeypatch.setattr(question, "GRACE", 0)
        seat.type("half a thought")
        await seat.press("down", "enter")
        await seat.sees("Done.")
        assert (seat.answers, seat.app.prompt.text) == ([("once", "")], "half a thought")
    assert (workspace / "made").exists()


async def test_an_approval_hides_nothing_and_leaving_approves_nothing(workspace):
    command = "touch made # \x1b[2K\u202e [bold]\n" + "true\n" * 60 + "echo the-end"
    async with asking(workspace, command, message="go", size=(80, 24)) as seat:
        await seat.sees(r"touch made # \x1b[2K\u202e [bold]", "PgDn for more")
        for _ in range(11):
            seat.app.action_page(1)
        await seat.sees("echo the-end")
        await seat.press("ctrl+q")
    assert seat.answers == []
    assert seat.agent.result().outcome == "interrupted"
    assert not (workspace / "made").exists()


async def test_the_models_question_is_answered_in_the_input(workspace):
    steps = (call("ask", question="Tabs or spaces?"), "Spaces, then.")
    async with scripted(workspace, *steps, op="general", message="go") as seat:
        await seat.sees("The model asks", "Tabs or spaces?")
        seat.type("spaces\n")
        await seat.sees("● Tabs or spaces?", "› spaces", "Spaces, then.")
        assert seat.records(e.Observed)[0].text == "spaces"


async def test_a_long_diff_does_not_hide_what_always_would_allow(workspace):
    step = call("write", path=str(workspace.parent / "outside.txt"), content="line\n" * 99)
    async with scripted(workspace, step, op="revision", message="go", size=(160, 40)) as seat:
        await seat.sees("Allow write?", "Always would allow", "1 + line")


async def test_an_edit_names_its_file_once_and_the_key_that_scrolls(workspace):
    step = call("write", path="a.txt", content="line\n" * 14 + "the-end\n")
    async with scripted(workspace, step, op="revision", size=(80, 24)) as seat:
        await ask_before_edits(seat, "go")
        await seat.sees("a.txt would be created", "Allow always, for this file", "PgDn for more")
        assert seat.screen.partition("Allow write?")[2].count("a.txt") == 1
        await seat.press("pagedown")
        await seat.sees("the-end")
        await seat.until(lambda: "for more" not in seat.screen)


@pytest.mark.slow
@pytest.mark.parametrize(("digit", "answer"), [("1", "once"), ("2", "always"), ("3", "no")])
async def test_a_digit_picks_that_answer_of_an_approval(workspace, digit, answer):
    async with asking(workspace, message="go") as seat:
        await seat.sees("1 y  Allow once", "2 a  Allow always", "3 n  Refuse")
        seat.type(f"4\n{digit}\n")
        await seat.until(lambda: seat.answers == [(answer, "")])


async def test_a_digit_typed_early_approves_nothing(workspace):
    async with asking(workspace) as seat:
        seat.type("go\n1")
        await seat.sees("Allow bash?")
        seat.type("\n")
        await seat.sees("waiting: 1")
        assert seat.answers == []


async def test_the_model_gets_a_digit_as_it_was_typed(workspace):
    steps = call("ask", question="How many?"), "Done."
    async with scripted(workspace, *steps, op="general", message="go") as seat:
        await seat.sees("The model asks")
        seat.type("1\n")
        await seat.sees("› 1", "Done.")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(160, 45), (80, 24)])
async def test_words_beside_a_units_first_edit_stand_in_that_unit_and_in_view(workspace, size):
    (workspace / "a.py").write_text("one\n")
    fix = ["I will count on.", call("edit", path="a.py", old="one", new="two")]
    steps = call("read", path="a.py"), "It says one.", fix
    async with scripted(workspace, *steps, size=size) as seat:
        await ask_before_edits(seat, "what?")
        await seat.sees("No file changed")
        await seat.rests()
        seat.type("fix it\n")
        await seat.sees("Allow edit?", "a.py would be changed", "I will count on.")
        last = [str(each.head or each.body) for each in seat.app.observation.entries[-5:]]
        assert last == ["Answered", "task 2", "Research", "Patch", "I will count on."]
