import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skein_runtime.shell.output import KEPT, Output, plain, visible
from skein_runtime.store.secrets import Secrets

KEY = "sk-live-0123456789abcdef"


def take(data, size):
    """The kept text and the live text of `data`, fed in chunks of `size`."""
    output = Output(Secrets([KEY]))
    live = [output.feed(data[start : start + size]) for start in range(0, len(data), size)]
    live.append(output.feed(b""))
    return output.text(), "".join(live)


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xff\x00", "�␀"),
        ("привет 🙂".encode(), "привет 🙂"),
        (b"\x1b[1;31mred\x1b(B\x1b[m\x07", "red"),
        (b"\x1b]0;title\x07a \x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "a link"),
        (b"\x1b]never closed\nstill here", "never closed\nstill here"),
        (b"start\n10%\r50%\r100%\r\ndone\r", "start\n100%\ndone"),
        (b"a\r\n\r\nb\r\r\n", "a\n\nb\n"),
        (f"<{KEY}> sk-li".encode(), "<[masked-key-1]> sk-li"),
        (f"\x1b[31m{KEY[:5]}\x1b[m{KEY[5:]}".encode(), "[masked-key-1]"),
    ],
)
def test_output_is_readable_and_masked_wherever_its_chunks_end(data, text, size):
    kept, live = take(data, size)
    assert kept == text
    assert live == plain(live)
    assert KEY not in live


def test_long_output_keeps_its_ends_and_counts_the_rest():
    kept, _ = take(b"first" + b"x" * 1_000_000 + b"last\n", 65536)
    head, gap, tail = kept.splitlines()
    assert (head[:6], tail[-5:]) == ("firstx", "xlast")
    assert gap.startswith(f"[{1_000_010 - KEPT:,} characters of output were dropped here.")
    assert "send the output to a file" in gap


def test_no_cut_leaves_a_part_of_a_key():
    kept, _ = take(KEY.encode() * 30_000, 4099)
    assert "dropped" in kept
    assert not any(KEY[start : start + 4] in kept for start in range(len(KEY) - 3))


@given(st.text(st.sampled_from("\x1b[]m\x07\r\n\t\x9b\u202e\u2066\udcff") | st.characters()))
def test_any_text_can_be_made_safe_for_a_terminal(text):
    for character in set(plain(text) + visible(text)) - {"\n", "\t"}:
        assert unicodedata.category(character) not in ("Cc", "Cs")
        assert character not in "\u202e\u2066"


def test_an_approval_hides_nothing():
    assert visible("rm é\r\x1b[2K\u202e\u200b\ufe0f\n") == "rm é\\r\\x1b[2K\\u202e\\u200b\\ufe0f\n"
