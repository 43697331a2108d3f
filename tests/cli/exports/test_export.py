import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import duckdb
import msgspec
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from skein_cli.exports import atif, html, markdown
from skein_cli.main import main
from skein_core import Session, load
from skein_core import events as e
from skein_core.tape.messages import message_text
from skein_runtime import Agent, ModelError, ScriptedModel, call
from skein_runtime.store.sessions import find

DOCS = Path(__file__).parents[3] / "docs" / "history.md"
MARKUP = '</script><script>document.title="ran"</script><!-- <img src=x> ``` a|b $data [x](y)'


def unavailable(tape):
    raise ModelError("unavailable", "The provider is down.")


def priced(*calls, cost=0.25):
    thought = {"reasoning_content": "Look first."}
    return e.ModelReplied(calls=calls, usage=e.Usage(1000, 400, 50), cost=cost, reasoning=thought)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three units and an answer, with refusals, broken arguments, a failed call and a resume."""
    root = tmp_path_factory.mktemp("project")
    (root / "page.txt").write_text(f"{MARKUP}\nold\n")
    script = [
        priced(call("task", request="Make page.txt say new.", state="Patch")),
        priced(call("read", path="page.txt"), e.Call("read", '{"path": "pa'), call("list")),
        call("bash", command="touch other"),
        unavailable,
        call("edit", path="page.txt", old="old", new="new"),
        f"The page says new.\n{MARKUP}",
        call("general", request="What does it say?"),
        e.ModelReplied(MARKUP, cost=None),
        call("write_document", request="Describe it."),
        call("outline", path="about.md", title="About", sections=[{"title": "Page", "brief": "b"}]),
        "It is a page.",
        "You are welcome.",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKEIN_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("SKEIN_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
        with Agent(ScriptedModel(script), root, check="grep -q new page.txt || false") as agent:
            assert agent.run_sync(f"Fix {MARKUP}").outcome == "stopped"
            assert agent.run_sync().outcome == "verified"
            agent.engine.choices.check = None
            for request in ("What does it say?", "Describe it.", "Thanks."):
                assert agent.run_sync(request).outcome == "unchecked"
            return find(agent.session)


@pytest.fixture
def export(monkeypatch, capsys, workspace):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["skein", "export", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(workspace)
    return run


def journal(path, records):
    path.write_bytes(b"".join(msgspec.json.encode(record) + b"\n" for record in records))
    return path


def with_turns(folder, count):
    """The session's first state, with that many turns in it."""
    records = load(folder).records
    first = next(r.seq for r in records if isinstance(r, e.StateOpened) and r.unit)
    records = list(records[:first])
    for turn in range(count):
        records += [
            e.ModelReplied(calls=(call("read", path=f"{turn}.txt"),), unit=1),
            e.Observed(f"line {turn}\n" * 40, tool="read", unit=1),
        ]
    return Session(msgspec.structs.replace(r, seq=seq) for seq, r in enumerate(records, 1))


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data


def collapses_on_the_page(session):
    """The states in which it marks one. On the way, each call's tape is compared with the page."""
    data, latest = data_of(html.document(session)), {}
    for stored, (record, tape) in zip(data["calls"], session.tapes(), strict=True):
        ids = []
        for block in stored["blocks"]:
            latest[block["kind"]] = latest.get(block["kind"], [])[: block["kept"]] + block["added"]
            ids += latest[block["kind"]]
        shown = [data["messages"][id] for id in ids[len(tape.tools) :]]
        assert shown == [[message.role, message_text(message)] for message in tape.messages]
        assert sum(block["size"] for block in stored["blocks"]) == record.size
        assert not (stored["cut"] and tape.sent)  # a marked tape does not extend the one before
    return [stored["state"] for stored in data["calls"] if stored["cut"] == "collapse"]


def test_the_page_holds_the_tape_of_every_call(folder):
    assert collapses_on_the_page(load(folder)) == []


def test_the_page_marks_each_collapse_of_strict_mode(workspace):
    steps = [call("task", state="Research"), call("list"), ["Seen.", call("move", state="End")]]
    with Agent(ScriptedModel([*steps, "Empty."]), workspace, strict=True) as agent:
        agent.run_sync("Look.")
    assert collapses_on_the_page(Session(agent.records)) == ["Research", "End"]


def test_the_page_grows_with_the_journal_and_not_with_the_tapes(folder):
    none, few, many = (len(html.document(with_turns(folder, count))) for count in (1, 50, 500))
    assert (many - none) / 499 < 1.2 * (few - none) / 49


def test_writing_the_page_reads_each_message_once(folder, monkeypatch):
    session, read = with_turns(folder, 50), []
    monkeypatch.setattr(html, "message_text", lambda message: read.append(message) or "")
    html.document(session)
    assert 100 < len(read) < 120


def test_text_cannot_add_an_element_to_the_page(folder, export, workspace):
    assert export(folder, "--format", "HTML")[0] == 0
    source = (workspace / f"skein-{folder.name}.html").read_text()
    assert Page(source).tags.count("script") == 2
    assert "<!--" not in source
    assert "://" not in source
    assert any(MARKUP in entry["text"] for entry in data_of(source)["entries"])


def in_a_browser(address, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, "--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_markup_in_a_tool_result_as_text(folder, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(html.document(load(folder)))
    page = Page(in_a_browser(f"{path.as_uri()}#call-3", tmp_path))
    assert page.tags.count("script") == 2
    assert "img" not in page.tags
    tape = page.text.partition("Tape at call 3 of 12 · Patch")[2]
    assert "4 new, 0 gone" in tape
    assert MARKUP in tape.partition("turns")[2]


def rendered(session):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(session))


def test_markdown_tells_the_story_with_diffs_and_receipts(folder, export):
    code, out, _ = export(folder, "--format", "markdown")
    assert code == 0
    for part in ("## Unit 1: task", "### Patch", "```diff", "+new", "| Outcome | verified |"):
        assert part in out
    assert "`touch other` · refused" in out
    assert "grep -q new page.txt || false (chosen by the user; exit 0" in rendered(out).text


PIECES = [*"`~|\\*_#>-+=$&!\n\r\t x", "```", "<b>", "<!--", "[a](b)", "&lt;", "1. ", "---", "    "]


@pytest.mark.slow
@settings(max_examples=80)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_becomes_markup_in_markdown(text):
    records = [
        e.SessionStarted(text, "/"),
        e.UserSaid(text),
        e.ModelReplied(text, (e.Call(text),), model=text),
        e.Observed(text, tool=text, subject=text),
    ]
    page = rendered(markdown.document(Session(records)))
    own = {"h1", "h2", "p", "strong", "code", "pre", "blockquote"}
    assert set(page.tags) <= own | {"table", "thead", "tbody", "tr", "th", "td"}
    counts = [page.tags.count(tag) for tag in ("h1", "h2", "strong", "td")]
    assert counts == [1, 1, 3, 8]
    assert "".join(page.text.split()).count("".join(text.split())) >= 9


def test_many_exports_are_one_table_to_duckdb(folder, export, tmp_path):
    empty = journal(tmp_path / "empty.jsonl", [e.SessionStarted("../empty", "/", seq=1)])
    assert export(empty, folder, "--format", "parquet")[0] == 0
    assert export(folder, "--format", "parquet")[0] == 0
    session = load(folder)

    def query(columns, table):
        return duckdb.sql(f"SELECT {columns} FROM 'skein-parquet/{table}/*.parquet'").fetchall()

    assert query("count(*), count(cost), sum(cost), sum(cached_tokens)", "calls") == [
        (12, 11, 0.5, 800)
    ]
    assert query("outcome, route, changed, cost", "units")[:2] == [
        ("verified", ["Patch", "Verification", "End"], ["page.txt"], 0.5),
        ("unchecked", ["Examination"], [], None),
    ]
    documented = re.search("```sql(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    assert ("Patch > Verification > End", 1, 1.0, 2000) in duckdb.sql(documented).fetchall()
    for table in ("calls", "tools", "states"):
        stored = pq.read_table(f"skein-parquet/{table}").to_pylist()
        assert len(os.listdir(f"skein-parquet/{table}")) == 2
        assert stored[0] == getattr(session, table)()[0]


def test_one_bad_journal_is_named_and_the_others_are_exported(folder, export, tmp_path):
    (tmp_path / "bad").write_text("no journal\n")
    part = shutil.copy(folder / "session.jsonl", tmp_path)
    code, _, err = export(tmp_path / "bad", part, folder, "--format", "parquet", "-o", "out")
    assert code == 2
    assert "bad: line 1" in err and "only a part" in err and "2 of 3" in err
    assert os.listdir("out/units") == [f"{folder.name}.parquet"]


def test_parquet_without_pyarrow_names_the_extra(folder, export, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    code, _, err = export(folder, "--format", "parquet")
    assert code == 2 and ".[parquet]" in err


def test_a_trajectory_pairs_each_result_with_its_call(folder, export):
    trajectory = json.loads(export(folder, "--format", "atif")[1])
    assert trajectory == atif.trajectory(load(folder))
    steps = trajectory["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
    calls = {step["extra"]["call"]: step for step in steps if "call" in step["extra"]}
    assert list(calls) == list(range(1, 13))
    results = calls[2]["observation"]["results"]
    ids = [each["tool_call_id"] for each in calls[2]["tool_calls"]]
    assert [result["source_call_id"] for result in results] == ids and len(set(ids)) == 3
    assert [result["extra"]["status"] for result in results] == ["ok", "refused", "ok"]
    assert calls[2]["tool_calls"][1]["extra"] == {"raw_arguments": '{"path": "pa'}
    assert calls[2]["reasoning_content"] == "Look first."
    assert steps[1]["message"] == load(folder).tape(1).messages[0].text
    assert "The provider is down." in calls[4]["message"]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 2000
    assert "total_cost_usd" not in trajectory["final_metrics"]


def test_a_journal_that_is_still_being_written_exports(folder):
    records = load(folder).records
    cut = next(record.seq for record in records if isinstance(record, e.ActionStarted))
    session = Session(records[:cut])
    assert "This has no result yet: read page.txt" in markdown.document(session)
    assert data_of(html.document(session))["entries"][-1]["status"] == "unfinished"
    assert atif.trajectory(session)["steps"][-1]["observation"] == {"results": []}


@pytest.mark.parametrize("kind", ["html", "markdown", "atif", "parquet"])
def test_an_export_never_overwrites_a_journal(folder, export, tmp_path, kind):
    saved = journal(tmp_path / "run.txt", load(folder).records)
    for target in (folder / "session.jsonl", saved):
        before = target.read_bytes()
        code, _, err = export(folder, "--format", kind, "-o", target)
        assert code == 2 and str(target) in err
        assert target.read_bytes() == before


def test_an_export_replaces_an_earlier_one(folder, export, workspace):
    for kind in ("html", "atif", "markdown", "markdown"):
        assert export(folder, "--format", kind, "-o", "new/out")[0] == 0
    assert (workspace / "new/out").read_text().startswith("# Fix")


@pytest.mark.parametrize(
    ("name", "kind"), [("a.HTML", "html"), ("a.md", "markdown"), ("a.json", "atif")]
)
def test_the_name_of_the_output_tells_the_format(folder, export, workspace, name, kind):
    assert export(folder, "-o", name)[0] == 0
    assert (workspace / name).read_text() == export(folder, "--format", kind, "-o", "-")[1]


def test_the_default_is_markdown_and_a_given_format_wins_over_the_name(folder, export, workspace):
    assert export(folder, "--format", "markdown", "-o", "a.html")[0] == 0
    assert export(folder)[1] == export(folder, "-o", "-")[1] == (workspace / "a.html").read_text()
    assert export(folder, folder, "-o", "a.parquet")[0] == 0 and (workspace / "a.parquet").is_dir()
    code, _, err = export(folder, "-o", "a.pdf")
    assert code == 2 and "Give --format" in err and not (workspace / "a.pdf").exists()


def test_only_parquet_takes_several_sessions(folder, export):
    code, _, err = export(folder, folder, "--format", "html")
    assert code == 2 and "Only parquet" in err
