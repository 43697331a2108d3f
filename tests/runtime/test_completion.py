"""What is offered for an `@` that is being typed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skein_runtime.attachments.completion import PathIndex, being_typed, opened

FILES = [
    "README.md",
    "docs/my notes/Plan B.md",
    "skein_core/prompts.py",
    "skein_tui/prompt.py",
    "skein_tui/app.py",
    "skein_runtime/shell/temporary.py",
    "tests/tui/test_prompt.py",
    "mapper.py",
    "app/[id]/page.tsx",
    "odd\x1b[2J\n.txt",
]


@pytest.mark.parametrize(
    ("typed", "best"),
    [
        ("@prompt", ["@skein_tui/prompt.py", "@skein_core/prompts.py"]),
        ("@app", ["@app/", "@skein_tui/app.py", "@mapper.py"]),
        ("@tuiprm", ["@skein_tui/prompt.py"]),
        ("@scprompts", ["@skein_core/prompts.py"]),
        ("@readME", ["@README.md"]),
        ("@./read", ["@README.md"]),
        ("@[id]/p", ["@app/[id]/page.tsx"]),
        ("@planb", ['@"docs/my notes/Plan B.md"']),
        ('@"my no', ['@"docs/my notes/"']),
        ("@tui/app:56-103", ["@skein_tui/app.py:56-103"]),
    ],
)
def test_the_likeliest_paths_come_first(workspace, typed, best):
    assert PathIndex(workspace, FILES).offers(typed)[: len(best)] == best


@given(st.lists(st.text("aprt/.[]^\\-İ_", max_size=4), max_size=4))
def test_earlier_words_change_no_offer_and_each_holds_the_letters(tmp_path_factory, words):
    root = tmp_path_factory.getbasetemp() / "absent"
    index = PathIndex(root, FILES)
    for word in (f"@p{word}" for word in words):
        offers = index.offers(word)
        assert offers == PathIndex(root, FILES).offers(word)
        for offer in offers:
            letters = iter(offer.lower())
            assert all(letter in letters for letter in word.lower())


def test_a_name_that_cannot_be_typed_is_not_offered(workspace):
    assert PathIndex(workspace, FILES).offers("@odd") == []


@pytest.mark.anyio
async def test_ignored_and_outside_paths_complete_once_their_folder_is_typed(workspace, home):
    (workspace / ".gitignore").write_text("build/\nlog\n")
    (workspace / "build").mkdir()
    for path in workspace / "build/out.js", workspace / "log", workspace / "login", home / "a.png":
        path.touch()
    index = await PathIndex.of(workspace)
    assert index.offers("@out") == []
    assert index.offers("@build/") == ["@build/", "@build/out.js"]
    assert index.offers("@log") == ["@log", "@login"]
    assert index.offers("@~/A") == ["@~/a.png"]
    assert index.offers("@../work") == ["@../workspace/"]


def test_a_mention_begins_at_a_word_and_a_folder_stays_open():
    typed = ["see @a/b", 'see (@"a b', "@", "me@a", "@a b", '@"a b" c']
    assert [being_typed(text) for text in typed] == ["@a/b", '@"a b', "@", "", "", ""]
    assert [opened(offer) for offer in ("@a/", '@"a b/"', "@a")] == ["@a/", '@"a b/', None]
