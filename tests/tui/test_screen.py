import re

import pytest
from textual import events

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.dialogue.slash import COMMANDS
from skein_tui.entries import Entry, markdown
from skein_tui.keyboard import ESCAPE_KEY, PASTE_END, PASTE_START, InputFilter
from tests.tui.seat import scripted, seated

pytestmark = pytest.mark.anyio


def filtered(*reads):
    """What Textual is given of the terminal's bytes. test_terminal.py shows what it makes of it."""
    return b"".join(map(InputFilter().feed, reads)).decode()


async def test_a_paste_is_one_unsent_draft_that_history_brings_back(workspace):
    async with scripted(workspace, "Got it.") as seat:
        await seat.press("tab")
        paste = filtered(b"\x1b[200~one\r\ntwo\x1b[2J\rthree\n\x1b[201~")
        seat.app.post_message(events.Paste(paste.removeprefix(PASTE_START).removesuffix(PASTE_END)))
        await seat.sees("three")
        assert (seat.app.prompt.text, seat.agent.records) == ("one\ntwo\nthree\n", [])
        seat.type("\n")
        await seat.sees("Got it.")
    async with scripted(workspace) as seat:
        seat.type("draft")
        await seat.press("up")
        assert seat.app.prompt.text == "one\ntwo\nthree"
        await seat.press("down")
        assert seat.app.prompt.text == "draft"


@pytest.mark.parametrize("size", [1, 4, 4096])
def test_no_byte_of_a_paste_becomes_a_key_however_it_arrives(size):
    data = b"\x1b[200~\x1b[31mred\x1b[0m\ry\r\xff\t\xe6\x97\xa5\x1b[A\x11\x1b[201~k"
    given = filtered(*(data[at : at + size] for at in range(0, len(data), size)))
    assert given == f"{PASTE_START}red\ny\n\ufffd\t日{PASTE_END}k"


def test_esc_stays_a_key_of_its_own_before_a_command():
    assert filtered(b"\x1b/undo") == filtered(b"\x1b", b"/undo") == f"{ESCAPE_KEY}/undo"
    assert filtered(b"\x1b", b"[A\x1bb") == "\x1b[A\x1bb"
    keys = InputFilter()
    assert keys.feed(b"\x1b") + keys.after_a_pause() + keys.after_a_pause() == ESCAPE_KEY.encode()


async def test_commands_that_are_typed_just_after_esc_wait_for_the_work_to_end(workspace):
    steps = call("write", path="a", content="x"), call("bash", command="echo at-$((1+1)); sleep 60")
    async with scripted(workspace, *steps, message="go", yes=True) as seat:
        await seat.sees("at-2")
        seat.app.post_message(events.Key("escape", None))
        seat.type("/cancel\n/undo\n")
        await seat.sees("Took back the changes of task 1: a")
        assert not (workspace / "a").exists()


def test_markdown_starts_on_its_first_row_and_a_narrow_table_loses_nothing():
    def drawn(text):
        return [
            "".join(s.text for s in row).strip() for row in Entry(None, text, markdown).rows(20)
        ]

    assert drawn("- one") == ["• one"]
    table = drawn(f"| a | b |\n|---|---|\n| {'x' * 40} | 2 |")
    assert all(table)
    assert "".join(table).count("x") == 40


@pytest.mark.slow
async def test_commands_and_paths_are_completed_and_help_lists_everything(workspace):
    (workspace / "my notes.txt").write_text("hello")
    async with scripted(workspace, "Seen.", size=(160, 60)) as seat:
        seat.type("/he\t\n")
        await seat.sees(*(command.name for command in COMMANDS), "/tape", "Ctrl-J")
        seat.type("read @NOT")
        await seat.sees('@"my notes.txt"')
        seat.type("\t\n")
        await seat.sees("attached my notes.txt", "Seen.")
        seat.type("/sessions\n")
        await seat.sees("no other session")
        assert seat.app.prompt.text == ""
        seat.type("/nonsense\n")
        await seat.sees("There is no command /nonsense")
        assert seat.app.prompt.text == ""  # or the next command would be glued to it
        seat.type("/nonsense with words\n")
        await seat.until(lambda: seat.app.prompt.text == "/nonsense with words")


async def test_escapes_html_and_markup_are_shown_as_text(workspace):
    odd = "[bold]x[/] [/nope] <b>y</b> :smile: \x1b]0;title\x07\x1b[2Jz"
    (workspace / "[red].txt").write_text(odd)
    steps = (call("read", path="[red].txt"), f"{odd}\n\n<div>d</div>\n\n[see](http://a.test/b)")
    async with scripted(workspace, *steps, op="general", message=odd, size=(160, 50)) as seat:
        await seat.sees("<div>d</div>", "see (http://a.test/b)", "read [red].txt")
        await seat.press("ctrl+o")
        shown = "[bold]x[/] [/nope] <b>y</b> :smile: z"
        await seat.sees(f"› {shown}", f"● {shown}", f"Answered  {shown}", "▾")
        await seat.until(
            lambda: re.search(rf"1\W+{re.escape(shown)}", seat.screen.partition("▾")[2])
        )
        assert "\x1b" not in seat.screen
        rows = [row for entry in seat.app.chat.entries for row in entry.rows(80)]
        assert not any(segment.style and segment.style.link for row in rows for segment in row)


async def test_a_resize_during_output_reflows_into_tabs(workspace):
    step = call("bash", command="echo alpha beta gamma delta epsilon zeta ome''ga; sleep 60")
    async with scripted(workspace, step, op="revision", message="go", yes=True) as seat:
        await seat.sees("alpha beta gamma delta epsilon zeta omega", "● Revision")
        await seat.pilot.resize_terminal(33, 24)
        await seat.sees("Chat  Observation  Task", "│   epsilon zeta omega")
        assert "● Revision" not in seat.screen
        await seat.press("tab", "tab")
        await seat.sees("● Revision")
        await seat.pilot.click(offset=seat.where("Chat"))
        await seat.sees("› go")


async def test_entries_unfold_by_key_or_click_and_can_be_copied(workspace):
    (workspace / "a.txt").write_text("inside\n")
    steps = (call("read", path="a.txt"), "Pick 日本 these words.")
    async with scripted(workspace, *steps, op="general", message="look") as seat:
        await seat.sees("No file changed", "read a.txt")
        assert "inside" not in seat.screen
        await seat.pilot.click(offset=seat.where("read a.txt"))
        await seat.sees("inside")
        await seat.press("tab", "ctrl+c", "enter")
        await seat.until(lambda: "inside" not in seat.screen)
        assert "inside" in seat.app.clipboard
        x, y = seat.where("日本")
        await seat.pilot.mouse_down(offset=(x, y))
        await seat.pilot.hover(offset=(x + 10, y))
        await seat.pilot.mouse_up(offset=(x + 10, y))
        await seat.press("ctrl+c")
        assert seat.app.clipboard == "日本 these"


async def test_a_long_session_lays_out_only_what_is_in_view_and_reaches_its_start(workspace):
    agent = Agent(ScriptedModel([]), workspace)
    agent.engine.append(*(e.UserRan(f"echo {number}.", "", 0) for number in range(2_000)))
    async with seated(agent) as seat:
        await seat.sees("echo 1999.")
        await seat.press("pageup")
        await seat.sees("echo 1970.", "↓ more")
        agent.engine.append(e.UserRan("echo latest", "", 0))
        await seat.rests()
        assert "latest" not in seat.screen
        await seat.press("tab", "tab", "tab", "home")
        await seat.sees("echo 0.")
        await seat.press("end")
        await seat.sees("echo latest")
        assert sum(bool(entry._drawn[1]) for entry in seat.app.chat.entries) < 100
