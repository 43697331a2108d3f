import codecs
import json
import math
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pandas
import polars
import pytest

from skein_core import JournalError, Session, load
from skein_core import events as e
from skein_core.analysis.compare import differences
from skein_core.analysis.rows import BETWEEN
from skein_core.journal import codec
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.store import sessions
from tests.histories import contents, write

DOCS = Path(__file__).parents[3] / "docs"
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    model = ScriptedModel(
        [
            call("task", request=f"Build {SCRIPT}", state="Construction"),
            [write("a.txt", SCRIPT), call("nonesuch")],
            e.ModelReplied(calls=(call("list"),), usage=e.Usage(100, 40, 7)),
            f"It holds {SCRIPT}",
        ]
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SKEIN_DATA_DIR", "SKEIN_CONFIG_DIR", "HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("own")))
        with Agent(model, tmp_path_factory.mktemp("work"), check="test -f a.txt") as agent:
            return sessions.find(agent.run_sync("Build it.").session), model.tapes


@pytest.fixture
def folder(recorded, tmp_path):
    return shutil.copytree(recorded[0], tmp_path / "session")


def test_every_tape_is_the_one_that_the_model_was_shown(recorded):
    session, shown = load(recorded[0]), recorded[1]
    assert [session.tape(number) for number in range(1, 5)] == shown
    assert [tape for _, tape in session.tapes()] == shown
    assert [session.tape_at(row["seq"] - 1) for row in session.calls()] == shown
    for number in (0, -1, 5):
        with pytest.raises(IndexError, match="from 1 to 4"):
            session.tape(number)


def test_a_unit_tells_what_came_of_it(folder):
    session = load(str(folder))
    (unit,) = session.units
    assert (unit.outcome, unit.changed) == ("verified", ("a.txt",))
    assert unit.route == ("Construction", "End")
    assert session.state_at(unit.records[0].seq).unit.ended is None
    assert Session(session.records[:-1]).units[0].outcome is None
    assert "1 unit, 4 model calls" in repr(session)


def test_rows_say_where_each_call_was_made_and_add_up(folder):
    session = load(folder)
    states = [(row["state"], row["calls"], row["tools"]) for row in session.states()]
    assert states == [
        ("Route", 1, 0),
        ("Construction", 3, 3),
        (BETWEEN, 0, 0),
        ("End", 0, 0),
        (BETWEEN, 0, 0),
    ]
    tools = [(row["call"], row["tool"], row["status"]) for row in session.tools()]
    assert tools == [(2, "write", "ok"), (2, "nonesuch", "refused"), (3, "list", "ok")]
    for row in (session.calls()[2], session.states()[1]):
        assert (row["input_tokens"], row["cached_tokens"], row["output_tokens"]) == (100, 40, 7)
        assert math.isnan(row["cost"])


def test_data_frames_take_the_rows_even_after_many_unknown_costs(folder):
    session = load(folder)
    calls = session.calls()
    for rows in ([calls[2]] * 200 + calls, session.tools(), session.states()):
        shape = len(rows), len(rows[0])
        assert pandas.DataFrame(rows).shape == polars.DataFrame(rows).shape == shape


def test_a_notebook_shows_markup_as_text(folder):
    session = load(folder)
    for page in (
        session._repr_html_(),
        session.units[0]._repr_html_(),
        session.tape(4)._repr_html_(),
    ):
        assert "&lt;script&gt;" in page and "<script" not in page


def test_the_differences_of_two_tapes_make_up_both(folder):
    old, new = map(load(folder).tape, (4, 2))
    found = differences(old, new)
    assert tuple(each.message for each in found if each.change != "added") == old.messages
    assert tuple(each.message for each in found if each.change != "dropped") == new.messages
    assert {each.change for each in found if each.block == "base"} == {"kept"}
    assert {each.change for each in found if each.block == "turns"} == {"kept", "dropped"}


def test_a_file_gives_its_whole_session_or_says_that_it_is_a_part(folder, tmp_path):
    for name in ("session.jsonl", "unit-0001.jsonl"):
        assert load(folder / name).records == load(folder).records
    part = load(shutil.copy(folder / "unit-0001.jsonl", tmp_path))
    assert (part.units[0].outcome, len(part.calls()), len(part.tools())) == ("verified", 3, 3)
    with pytest.raises(JournalError, match="only a part"):
        part.tape(1)


def test_a_journal_from_windows_or_still_being_written_loads_and_is_not_changed(folder):
    records = load(folder).records
    for file in folder.glob("*.jsonl"):
        content = file.read_bytes().replace(b"\n", b"\r\n")
        file.write_bytes(codecs.BOM_UTF8 + content + b'{"type":"obse')
    before = contents(folder)
    assert load(folder).records == records
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no record in it"),
        (b"name,age\n", "line 1 does not start a Skein journal"),
        (b'{"type":"session_started","format":99}\n', "line 1 is of journal format 99"),
        (codec.encode(e.SessionStarted("a", "/", seq=1)) + b"{oops\n", "line 2 is damaged"),
    ],
)
def test_bad_input_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "odd.jsonl").write_bytes(content)
    with pytest.raises(JournalError, match=f"odd.jsonl: .*{message}"):
        load(tmp_path / "odd.jsonl")


def test_loading_needs_none_of_the_other_packages(folder):
    code = (
        "import sys, skein_core; skein_core.load(sys.argv[1]).tape(3);"
        "print({name.split('.')[0] for name in sys.modules if name.startswith('skein')})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, folder]) == b"{'skein_core'}\n"


def test_the_schema_is_current_and_real_records_meet_it(folder):
    text = (DOCS / "journal.schema.json").read_text()
    assert text == runpy.run_path(DOCS / "schema.py")["text"](), "run: python docs/schema.py"
    validator = jsonschema.Draft202012Validator(json.loads(text))
    for record in load(folder).records:
        validator.validate(json.loads(codec.encode(record)))
    assert not validator.is_valid({"type": "observed", "text": 7})
