"""The release's journals give the tapes that it sent, and would not if layout 1 were changed."""

import ast
import string
from pathlib import Path

import pytest

import skein_core
from skein_core.tape import layout1
from tests.release.reading import command, unpack

SOURCE = Path(layout1.__file__).read_text()

# The numbers that no journal can catch: a piece of source that holds them, and the reason.
HARMLESS = {
    "maxsize=4096": "the size of a cache",
    "e.Evicted(0, 0, 0)": "seqs start at 1, so none is below 0 or 1, and the window is not read",
    "if last else 0": "seqs start at 1, so none is below 0 or 1",
    "if entry.ended else 0": "only a unit that has ended joins the dialogue",
}
# Changes to the constants that stand inside strings.
NAME, ID = "A-Za-z0-9_-]", r"\w+/=.:|-]"
REWRITES = [
    *(("{1,64}", new) for new in ("{0,64}", "{2,64}", "{1,63}", "{1,65}")),
    *((":05x}", new) for new in (":04x}", ":06x}", ":05d}")),
    *((":03x}", new) for new in (":02x}", ":04x}", ":03d}")),
    *((NAME, NAME.replace(*change)) for change in zip("AZaz09", "BYby18", strict=True)),
    *((NAME, new) for new in ("A-Za-z0-9-]", "A-Za-z0-9_]", r"\w-]")),
    *((NAME, rf"\x{ord(c):x}{NAME}") for c in f"{string.punctuation} " if c not in "_-"),
    *((ID, ID.replace(c, "")) for c in "+/=.:|-"),
    *((ID, rf"\x{ord(c):x}{ID}") for c in f"{string.punctuation} " if c not in "_+/=.:|-"),
    (", re.ASCII", ""),
    ('id += "x"', 'id += "y"'),
]


@pytest.fixture(scope="module")
def journals(tmp_path_factory):
    return sorted(unpack("tapes", tmp_path_factory.mktemp("tapes")).iterdir())


def test_every_tape_is_rebuilt_as_the_release_sent_it(journals):
    assert journals
    for journal in journals:
        tapes = list(skein_core.load(journal).tapes())
        sent = [(call.tape, call.size) for call, _ in tapes]
        assert [(tape.digest, tape.size) for _, tape in tapes] == sent != [], journal.name
        assert f"{len(sent)} of {len(sent)}" in command("replay", journal)


@pytest.fixture(scope="module")
def caught(journals):
    """Tells whether any digest differs once a top-level statement of layout 1 is replaced."""
    calls = []
    for session in map(skein_core.load, journals):
        calls += [(call.tape, session.state_at(call.seq - 1)) for call, _ in session.tapes()]
    originals = [compiled(statement) for statement in ast.parse(SOURCE).body]

    def caught(place, statement):
        module = {"__name__": layout1.__name__}
        for code in (*originals[:place], compiled(statement), *originals[place + 1 :]):
            exec(code, module)
        for number, (digest, state) in enumerate(calls):
            try:
                same = module["render"](state).digest == digest
            except (IndexError, ValueError, ZeroDivisionError):
                same = False
            if not same:
                calls.insert(0, calls.pop(number))  # it is likely to catch the next change too
                return True
        return False

    assert not caught(0, ast.parse(SOURCE).body[0]), "the digests differ with nothing changed"
    return caught


def compiled(statement):
    return compile(ast.Module([statement], []), layout1.__file__, "exec")


def numbers(statement):
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Constant))
    return [node for node in nodes if type(node.value) in (int, float)]


def is_harmless(node):
    line = SOURCE.splitlines()[node.lineno - 1]
    return any(
        0 <= node.col_offset - line.find(text) < len(text) for text in HARMLESS if text in line
    )


@pytest.mark.slow
def test_no_number_of_layout_1_can_go_up_or_down_unnoticed(caught):
    assert all(text in SOURCE for text in HARMLESS)
    missed = []
    for place, statement in enumerate(ast.parse(SOURCE).body):
        for node in (node for node in numbers(statement) if not is_harmless(node)):
            value = node.value
            step = 1 if isinstance(value, int) else 0.001
            for node.value in (value - step, value + step):
                if not caught(place, statement):
                    missed.append(f"line {node.lineno}: {value} as {node.value}")
            node.value = value
    assert missed == []


def test_no_pattern_of_layout_1_can_change_unnoticed(caught):
    lines = SOURCE.splitlines()
    texts = ["\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in ast.parse(SOURCE).body]
    missed = []
    for old, new in REWRITES:
        (place,) = (place for place, text in enumerate(texts) if old in text)
        if not caught(place, ast.parse(texts[place].replace(old, new)).body[0]):
            missed.append(f"{old} as {new}")
    assert missed == []
