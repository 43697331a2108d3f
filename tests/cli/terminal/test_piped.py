import json
import os
import sys

import pytest

from skein_cli.terminal import piped
from skein_runtime import SkeinError
from tests.command import flags, skein
from tests.endpoint import Endpoint


@pytest.fixture
def feed(tmp_path, monkeypatch):
    """Makes a file, with this content, standard input."""
    path = tmp_path / "input"
    path.touch()
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield path.write_bytes


@pytest.mark.parametrize("dash", [["-"], []])
def test_a_diff_is_attached_with_a_dash_and_warned_of_without(workspace, dash):
    with Endpoint(lambda _: "It is fine.") as endpoint:
        words = ["run", *flags(endpoint, workspace), "--op", "general", "review this", *dash]
        done = skein(*words, input="+a new line\n")
    assert (done.returncode, done.stdout) == (0, "It is fine.\n")
    assert ("+a new line" in json.dumps(endpoint.requests[0])) == bool(dash)
    assert done.stderr.count("left unread") == (not dash)


@pytest.mark.parametrize(("words", "cause"), [("- -", "both"), ("fix it", "in quotes")])
def test_a_second_argument_can_only_attach(workspace, words, cause):
    with Endpoint() as endpoint:
        done = skein("run", *flags(endpoint, workspace), *words.split())
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb\n"),
        (b"-a\r\n+a\n", "-a\r\n+a\n"),
        (b"Gr\xf6sse", "Gr\ufffdsse"),
    ],
)
def test_text_is_attached_in_any_usual_form(feed, capsys, content, text):
    feed(content)
    assert piped.attachment().text == text
    assert ("not UTF-8" in capsys.readouterr().err) == ("\ufffd" in text)


@pytest.mark.parametrize(
    ("content", "times", "cause"),
    [
        (b"", 1, "empty"),
        (b"\x89PNG\0", 1, "binary"),
        ("a".encode("utf-16"), 1, "UTF-16"),
        (b"x", 2_000_001, "over 2,000,000"),
        ("🙂".encode(), 2_000_001, "over 2,000,000"),
    ],
)
def test_what_cannot_be_attached_is_refused_with_the_cause(feed, content, times, cause):
    feed(content * times)
    with pytest.raises(SkeinError, match=cause):
        piped.attachment()


def test_a_file_that_waits_stays_unread(feed):
    assert not piped.warn_if_waiting()
    feed(b"next\n")
    assert piped.warn_if_waiting()
    assert sys.stdin.read() == "next\n"
    assert not piped.warn_if_waiting()


def test_only_a_pipe_with_data_is_warned_of(monkeypatch):
    reading, writing = os.pipe()
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed ahead\n")
    with open(reading) as pipe, open(os.devnull) as null, open(terminal) as tty:
        for stdin in (None, null, tty, pipe):
            monkeypatch.setattr(sys, "stdin", stdin)
            assert not piped.warn_if_waiting()
        os.write(writing, b"next\n")
        os.close(writing)
        assert piped.warn_if_waiting()
        assert pipe.read() == "next\n"
        assert not piped.warn_if_waiting()
    os.close(keyboard)
