"""What `@path` attaches, and what is said when it does not."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel
from skein_runtime.attachments import contents
from skein_runtime.attachments.mentions import Mention, mentions, written

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20
KEY = "sk-0123456789abcdef"


@pytest.fixture
def say(workspace):
    """Gives a message's attachments by name, and its warnings."""
    (workspace / "src").mkdir()
    (workspace / "src/app.py").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\r\nfour")

    def said(text):
        with Agent(ScriptedModel([]), workspace, secrets=KEY) as agent:
            agent.steer(text)
        attached = {
            each.name: each.image or each.text for each in agent.engine.waiting[0].attachments
        }
        return attached, [each.text for each in agent.records if isinstance(each, e.Warned)]

    return said


@pytest.mark.parametrize(
    ("mention", "span", "text"),
    [
        ("@src/app.py:2-3", "2-3", "2\ttwo\n3\t\n"),
        ("(@src/app.py:1).", "1", "1\tone\n"),
        ("@src/app.py#L2-L3,", "2-3", "2\ttwo\n3\t\n"),
        ("@src/app.py#L2:3", "2-3", "2\ttwo\n3\t\n"),
        ("@src/app.py#L2C5-L3C1", "2-3", "2\ttwo\n3\t\n"),
        ("@src/app.py#L2:1", "2", "2\ttwo\n"),
        ("@src/app.py#4-99", "4", "4\tfour\n"),
        ("@src/app.py:2:7:", "2", "2\ttwo\n"),
        ('@"src/app.py":2', "2", "2\ttwo\n"),
        ('@"src/app.py:2"', "2", "2\ttwo\n"),
    ],
)
def test_a_range_attaches_those_lines_with_their_numbers(say, mention, span, text):
    assert say(f"See {mention} now") == ({f"src/app.py:{span}": text}, [])


def test_a_name_that_looks_like_a_range_or_ends_in_punctuation_wins(say, workspace):
    for name in "a", "a:1", "b (1)", "c!":
        (workspace / name).write_text(name)
    assert say(r"@a:1 @b\ (1), @c! @a's")[0] == {n: n for n in ("a:1", "b (1)", "c!", "a")}


def test_a_folder_attaches_its_names(say, workspace):
    (workspace / "src/empty").mkdir()
    assert say("@src and @src/empty/") == (
        {"src/": "app.py\nempty/", "src/empty/": "[The folder is empty.]"},
        [],
    )
    for number in range(contents.MAX_NAMES):
        (workspace / f"src/z{number}").touch()
    attached, (warning,) = say("@src/")
    assert attached["src/"].endswith("[2 more names follow, which `list` shows.]")
    assert "Of its 502 names" in warning


def test_the_start_of_a_large_file_reaches_the_model_in_whole_lines(workspace):
    (workspace / "big.log").write_text("".join(f"{n:099}\n" for n in range(1, 1001)))
    with Agent(model := ScriptedModel(["Seen."]), workspace) as agent:
        agent.run_sync("@big.log")
    shown = "\n".join(message.text for message in model.tapes[0].messages)
    assert "attached big.log:1-300" in shown and f"{1:099}\n" in shown
    assert f"{300:099}\n[The attachment ends here. `read` gives more, with offset=301.]" in shown
    (warning,) = (each.text for each in agent.records if isinstance(each, e.Warned))
    assert warning.startswith("big.log is attached in part.") and "up to line 300" in warning


def test_a_range_is_found_deep_in_a_large_file_and_cut_like_one(say, workspace, monkeypatch):
    (workspace / "big.log").write_text("".join(f"{n:099}\n" for n in range(1, 5001)))
    assert say("@big.log:4999-4999") == ({"big.log:4999": f"4999\t{4999:099}\n"}, [])
    attached, (warning,) = say("@big.log:101-5000")
    assert list(attached) == ["big.log:101-400"] and "up to line 400" in warning
    monkeypatch.setattr(contents, "MAX_SKIPPED", 1000)
    assert "lie past 1,000 bytes" in say("@big.log:4999")[1][0]


@pytest.mark.parametrize("end", ["é" * 20, KEY * 2])
def test_one_long_line_is_cut_in_no_character_or_key(say, workspace, end):
    (workspace / "min.js").write_text("x" * (contents.MAX_TEXT - 10) + end)
    attached, (warning,) = say("@min.js")
    assert set(attached["min.js:1"].split("\n")[0]) <= {"x", "é"}
    assert "the start of line 1" in warning


@pytest.mark.parametrize(
    ("mention", "reason"),
    [
        ("@src/ap.py", "no such file or folder. Did you mean src/app.py?"),
        ("@src/APP.PY:3", "Did you mean src/app.py?"),
        ("@nowhere/", "no such file"),
        ("@notes.txt.", "notes.txt is not attached. There is no such file"),
        ('@"my notes"', "no such file"),
        ("@src/app.py/x", "no such file"),
        ("@a\0b/c\0.py", "no such file"),
        (f"@{'x' * 300}.py", "no such file"),
        ("@src/app.py:9-12", "only 4 lines"),
        ("@src/app.py:3-2", "goes upwards"),
        ("@src/app.py:0", "count from 1"),
        ("@src:3", "folder, which has no lines"),
        ("@pipe", "pipe, socket or device"),
        ("@dangling", "leads nowhere"),
        ("@binary", "neither UTF-8 text nor"),
        ("@.env:1", "The model can ask"),
        ("@../", "outside the workspace"),
        ("@out/", "outside the workspace"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_path_that_attaches_nothing_says_why(say, workspace, mention, reason):
    os.mkfifo(workspace / "pipe")
    (workspace / "dangling").symlink_to("gone")
    (workspace / "out").symlink_to(workspace.parent)
    (workspace / "binary").write_bytes(b"a\0b")
    (workspace / ".env").write_text("A=b")
    attached, (warning,) = say(f"See {mention}")
    assert not attached and reason in warning


def test_words_decorators_and_diffs_are_no_paths(say):
    text = (
        "Ask @bob or me@example.org, use @property, an @. or @/ and a @ b for @1.2\n"
        '@@ -1,2 +1,2 @@\n@app.route("/x")\n@functools.cache\ndef f(): ...\n'
        "```\nnpm i @types/node\n```"
    )
    assert say(text) == ({}, [])


def test_a_flood_of_paths_gets_few_warnings_and_few_files(say, workspace):
    for number in range(22):
        (workspace / f"f{number}").touch()
    attached, warnings = say(" ".join(f"@f{n} @no/{n}.py" for n in range(22)))
    assert (len(attached), len(warnings)) == (20, 11)
    assert "f21" in warnings[-1] and "no/21" in warnings[-1]


def test_an_image_attaches_by_any_spelling_of_its_path(say, tmp_path):
    (image := tmp_path / "a shot.png").write_bytes(PNG)
    for mention in f"'{image}'", f'"{image}"', str(image).replace(" ", "\\ "), image.as_uri():
        attached, warnings = say(f"Like @{mention}.")
        assert (attached[str(image)].name, warnings) == ("a shot.png", [])


@pytest.mark.parametrize(
    "text",
    ["@types/node", "(@angular/core@17).", "@socket.io/x@^1.2.x", "@babel/core/lib", "@types/*"],
)
def test_a_package_is_no_failed_attachment(say, text):
    assert say(f"Install {text}") == ({}, [])


def test_a_folder_of_the_scopes_name_makes_a_path_of_all_but_known_packages(say, workspace):
    (workspace / "node_modules/@src/chart.js").mkdir(parents=True)
    assert say("@src/chart.js @src/core@17") == ({}, [])
    for mistyped in "src/utils", "src/logo@2x.png", "scr/app.py", "scr/app:3":
        (warning,) = say(f"@{mistyped}")[1]
        assert "is not attached. There is no such file" in warning


@given(st.text("a \"'\\:1#.,)(@é\u202f", max_size=6))
def test_a_written_mention_reads_back_as_its_name(tmp_path_factory, odd):
    root = tmp_path_factory.mktemp("names")
    for name in f"{odd}x", f"x{odd}":
        (root / name).touch()
    for name in f"{odd}x", f"x{odd}":
        assert mentions(f"See {written(name)} now", root) == [Mention(name)]
