"""The input: pastes, dropped images, paths, the history's search and the editor."""

import shlex

import pytest
from textual import events

from skein_core import events as e
from skein_runtime import call
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio

LOG = "".join(f"  line {number}\n" for number in range(120))
LABEL = "[Paste 1: 120 lines]"


def paste(seat, text):
    seat.app.post_message(events.Paste(text))


async def holds(seat, draft):
    await seat.until(lambda: seat.app.prompt.text == draft)


def said(seat):
    return [each.text for each in seat.records(e.UserSaid)]


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """Makes a shell script the user's editor. The draft's file is "$2"."""

    def use(script):
        (path := tmp_path / "my editor").write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", f"{shlex.quote(str(path))} --wait")

    return use


async def test_a_long_paste_is_one_label_and_is_sent_and_remembered_whole(workspace):
    async with scripted(workspace, "Seen.") as seat:
        seat.type("Why:")
        paste(seat, LOG)
        seat.type("end")
        await seat.sees(f"Why:{LABEL}end")
        seat.type("\n")
        await seat.sees("Seen.")
        assert said(seat) == [f"Why:{LOG}end"]
        await seat.press("up")
        await holds(seat, f"Why:{LABEL}end")
    async with scripted(workspace, "Again.") as seat:
        await seat.press("up")
        await holds(seat, "Why:  line [Paste 1: 121 lines]")
        seat.type("\n")
        await seat.sees("Again.")
        assert said(seat) == [f"Why:{LOG}end"]


async def test_a_label_is_one_piece_and_a_second_paste_unfolds_it(workspace):
    async with scripted(workspace) as seat:
        seat.type("a ")
        for keys in ["backspace"], ["ctrl+w"], ["left", "delete"]:
            paste(seat, LOG)
            await holds(seat, f"a {LABEL}")
            await seat.press(*keys)
            await holds(seat, "a ")
        await seat.press("ctrl+underscore")
        await holds(seat, f"a {LABEL}")
        seat.app.prompt.move_cursor((0, 6))
        seat.type("x")
        await holds(seat, f"a {LABEL}x")
        await seat.press("backspace")
        paste(seat, LOG)
        await holds(seat, f"a {LOG}")


async def test_editing_keys_keep_their_order_in_a_burst_of_typing(workspace):
    async with scripted(workspace, "Seen.") as seat:
        for text, key in ("fix thw", "backspace"), ("e wrong", "ctrl+w"), ("bug", "home"):
            seat.type(text)
            seat.app.post_message(events.Key(key, None))
        seat.type("Now \n")
        await seat.sees("Seen.")
        assert said(seat) == ["Now fix the bug"]


async def test_a_folded_paste_is_queued_and_taken_back_whole(workspace):
    step = call("bash", command="sleep 60")
    async with scripted(workspace, step, op="revision", message="go", yes=True) as seat:
        await seat.sees("sleep 60")
        seat.type("Why:")
        paste(seat, LOG)
        seat.type("end\t")
        await seat.until(lambda: seat.agent.engine.queued)
        await seat.press("up")
        await holds(seat, f"Why:{LABEL}end")
        assert seat.app.prompt.whole_text == f"Why:{LOG}end"


async def test_a_dropped_image_is_attached(workspace, tmp_path):
    (image := tmp_path / "a shot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    async with scripted(workspace, "Seen.") as seat:
        paste(seat, image.as_uri())
        seat.type("match it\n")
        await seat.sees("Seen.")
        (message,) = seat.records(e.UserSaid)
        assert message.text == f'@"{image}" match it'
        assert [each.image.name for each in message.attachments] == ["a shot.png"]


async def test_paths_complete_from_a_few_letters_through_folders_and_with_a_range(workspace):
    (workspace / "src/my pkg").mkdir(parents=True)
    (workspace / "src/my pkg/parser.py").write_text("a\nb\nc\n")
    async with scripted(workspace, "Seen.") as seat:
        seat.type("@mpprs")
        await seat.sees('@"src/my pkg/parser.py"')
        seat.type(":2-3\t@sr\t")
        await holds(seat, '@"src/my pkg/parser.py":2-3 @src/')
        seat.type("my\t")
        await holds(seat, '@"src/my pkg/parser.py":2-3 @"src/my pkg/')
        seat.type("\n@src/lexer.py\n")
        await seat.sees("Seen.", "attached src/my pkg/parser.py:2-3, src/my pkg/")
        await seat.sees("src/lexer.py is not attached. There is no such file")


@pytest.mark.slow
async def test_the_history_is_searched_by_words_and_no_draft_is_lost(workspace):
    async with scripted(workspace) as seat:
        for line in "fix the Parser", "add a lexer", "test the parser", "fix the Parser":
            seat.type(line)
            await holds(seat, line)
            await seat.press("ctrl+c")
        seat.type("draft")
        for query, key in ("", "ctrl+c"), ("zz\n", "escape"), ("p", "ctrl+g"):
            await seat.press("ctrl+r")
            await seat.sees("Search the history", "add a lexer")
            await seat.press("ctrl+d")
            seat.type(query)
            await holds(seat, query.strip())
            await seat.press(key)
            await holds(seat, "draft")
            await seat.until(lambda: "Search the history" not in seat.screen)
        await seat.press("ctrl+r")
        seat.type("PARS the")
        await seat.until(lambda: "PARS the" in seat.screen and "lexer" not in seat.screen)
        assert seat.where("fix the Parser")[1] + 1 == seat.where("test the parser")[1]
        await seat.press("ctrl+r", "enter")
        await holds(seat, "test the parser")
        await seat.press("up")
        await holds(seat, "draft")
        assert not seat.agent.records


@pytest.mark.slow
async def test_a_line_from_the_search_approves_nothing(workspace):
    steps = call("bash", command="touch made"), "Done."
    async with scripted(workspace, *steps, op="revision", message="go") as seat:
        await seat.sees("Allow once")
        await seat.press("y", "ctrl+c", "ctrl+r", "y", "enter")
        await holds(seat, "y")
        await seat.press("enter")
        await seat.sees("waiting: y")
        assert seat.answers == []


async def test_the_editor_gets_the_whole_draft_and_its_text_comes_back_unsent(workspace, editor):
    editor(r"""cp "$2" got; printf '\357\273\277' | cat - got >"$2"; printf 'b\r\nc\n' >>"$2" """)
    async with scripted(workspace) as seat:
        seat.type("a ")
        paste(seat, LOG)
        await seat.press("ctrl+g")
        await holds(seat, f"a {LABEL}b\nc")
        assert ((workspace / "got").read_text(), seat.agent.records) == (f"a {LOG}", [])
        await seat.press("ctrl+underscore")
        await holds(seat, f"a {LABEL}")


async def test_an_editor_that_fails_says_why_and_leaves_the_draft(workspace, editor, monkeypatch):
    async with scripted(workspace, size=(300, 40)) as seat:
        seat.type("kept")
        for script, cause in ('echo x >"$2"; exit 3', "exited with 3"), ('rm "$2"', "No such file"):
            editor(script)
            await seat.press("ctrl+g")
            await seat.sees(cause)
        for setting, cause in ("nonesuch -w", "nonesuch, which is not"), ("'a", "is no command"):
            monkeypatch.setenv("VISUAL", setting)
            await seat.press("ctrl+g")
            await seat.sees(cause)
        assert seat.app.prompt.text == "kept"


async def test_a_message_of_many_short_lines_is_folded_in_the_chat(workspace):
    async with scripted(workspace, "Seen.") as seat:
        paste(seat, "\n".join(f"row {number}." for number in range(120)))
        await seat.sees("120 lines]")
        seat.type("\n")
        await seat.sees("row 0.", "row 8.", "[111 more lines]", "Seen.")
        assert "row 9." not in seat.screen
        await seat.pilot.click(offset=seat.where("row 0."))
        await seat.sees("row 9.")
