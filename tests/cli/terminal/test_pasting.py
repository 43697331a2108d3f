import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skein_runtime.attachments.mentions import Mention, mentions
from skein_tui.shared.pasting import Pastes

LONG = "line\n" * 6


@pytest.mark.parametrize("name", ["a.png", "It's a 100% (1).JPG", "Shot 1.05\u202fPM.png"])
@pytest.mark.parametrize(
    "spelled",
    [
        str,
        lambda path: f"{shlex.quote(str(path))} ",
        lambda path: f'"{path}"',
        lambda path: "".join(f"\\{c}" if c in " '()" else c for c in str(path)),
        lambda path: f"{path.as_uri()}\n",
    ],
)
@pytest.mark.parametrize("before", ["", "see ", "see", "see @"])
def test_an_image_is_mentioned_however_its_path_is_dropped(tmp_path, name, spelled, before):
    (image := tmp_path / name).touch()
    replaced, text = Pastes(tmp_path).take(before, spelled(image))
    draft = before[: len(before) - replaced] + text
    assert mentions(draft, tmp_path) == [Mention(str(image))]


def test_only_the_images_among_existing_files_become_mentions(workspace):
    for name in "a.png", "b c.gif", "d.txt":
        (workspace / name).touch()
    take = Pastes(workspace).take
    assert take("", "a.png b\\ c.gif d.txt") == (0, '@a.png @"b c.gif" d.txt ')
    assert take("", "a.png\nb c.gif\n") == (0, '@a.png @"b c.gif" ')
    for before, text in ("", "d.txt"), ("", "gone.png"), ("", "rm a.png"), ("img/", "a.png"):
        assert take(before, text) == (0, text)


def test_a_command_is_never_hidden_or_changed(workspace):
    (workspace / "a.png").touch()
    pastes = Pastes(workspace)
    for before, text in ("!", LONG), ("x", f" !{LONG}"), ("/check ", LONG), ("!file ", "a.png"):
        assert pastes.take(before, text) == (0, text)
    assert pastes.take("", LONG) == (0, "[Paste 1: 6 lines]")
    assert pastes.take("", "x" * 1001) == (0, "[Paste 2: 1,001 characters]")
    assert pastes.refold(f"!{LONG}") == f"!{LONG}"


pieces = st.sampled_from(["a", " ", "\n", LONG, LONG * 30, "x" * 1001, "[Paste 9: 6 lines]"])


@given(st.lists(st.lists(pieces, max_size=4).map("".join), max_size=4))
def test_folding_loses_nothing(tmp_path_factory, texts):
    pastes, draft = Pastes(tmp_path_factory.getbasetemp()), ""
    for text in texts:
        draft += pastes.take(f"{draft}|", text)[1] + "|"
    whole = "".join(f"{text}|" for text in texts)
    assert pastes.unfold(draft) == whole
    assert pastes.unfold(pastes.refold(whole.strip())) == whole.strip()
