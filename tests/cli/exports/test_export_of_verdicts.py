"""Each export has the verdict, and the names of tests as text."""

import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from acp.schema import AgentMessageChunk

from skein_cli.acp.paths import EditorPaths
from skein_cli.acp.view import View
from skein_cli.exports import atif, html, markdown, parquet
from skein_core import Session
from skein_runtime import Agent, ScriptedModel
from tests import calculator, shop
from tests.cli.exports.test_export import Page, data_of, in_a_browser, rendered
from tests.shop import FIX, TIDY
from tests.verdicts import COLOURS, ODD_NAME, prepare, trust_odd_shop


def worked(workspace, steps, check=None):
    calculator.need_trials(workspace)
    with Agent(ScriptedModel(steps), workspace, check=check, yes=True) as agent:
        agent.run_sync("Mend it.")
    return agent


@pytest.fixture
def odd(workspace):
    trust_odd_shop(workspace)
    return worked(workspace, [FIX, "Done."])


@pytest.mark.slow
@pytest.mark.parametrize("headline", COLOURS)
def test_a_unit_and_its_report_have_the_headline_and_only_a_proof_is_green(workspace, headline):
    session = Session(worked(workspace, *prepare(workspace, headline)).records)
    entries = data_of(html.document(session))["entries"]
    badges = [(it["status"], it["variant"]) for it in entries if it["kind"] in ("unit", "report")]
    assert badges == [(headline, COLOURS[headline])] * 2
    text = markdown.document(session)
    assert f"## Unit 1: task · {headline} ·" in text and f"### Report · {headline} ·" in text


@pytest.mark.slow
def test_a_trajectory_ends_with_the_verdict_and_the_tests(odd):
    facts = atif.trajectory(Session(odd.records))["steps"][-1]["extra"]
    (name,) = facts["tests"]["fixed"]
    assert (facts["verdict"], facts["tests"]["passed"]) == ("proved", 1) and ODD_NAME in name


@pytest.mark.slow
@pytest.mark.parametrize("table", parquet.SCHEMAS)
def test_parquet_files_with_and_without_tests_are_read_together(odd, workspace, tmp_path, table):
    for agent in odd, worked(workspace, [TIDY, "Done."], "python3 cart.py"):
        parquet.write(Session(agent.records), tmp_path)
    files = tmp_path / table / "*.parquet"
    query = f"SELECT verdict, len(tests.fixed) FROM '{files}' WHERE unit = 1"
    assert set(duckdb.sql(query).fetchall()) == {("proved", 1), ("passes", None)}
    tests = pq.read_table(tmp_path / table)["tests"].to_pylist()
    assert {each and each["passed"] for each in tests} == {1, None}


@pytest.mark.slow
def test_the_name_of_a_test_stays_text_in_markdown_and_in_an_editor(odd):
    updates = []
    View(odd, EditorPaths(odd.root, odd.root), updates.append).replay()
    said = (each.content.text for each in updates if isinstance(each, AgentMessageChunk))
    for source in markdown.document(Session(odd.records)), "".join(said):
        page = rendered(source)
        assert f"Proved: “{ODD_NAME}" in page.text and "\x9b" not in source
        assert not {"img", "em", "a"} & set(page.tags)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_name_of_a_test_stays_text_in_a_browser(odd, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(html.document(Session(odd.records)))
    page = Page(in_a_browser(path.as_uri(), tmp_path))
    assert f"Proved: “{ODD_NAME}" in page.text and "img" not in page.tags


def test_the_page_marks_each_hunk(workspace):
    shop.create(workspace)
    edits = [FIX, shop.edit("cart.py", "{cents}", "{abs(cents)}"), shop.NEW_TEST]
    session = Session(worked(workspace, [edits, "Done."], shop.UNITTEST).records)
    diff = data_of(html.document(session))["entries"][-1]["diff"]
    assert (
        "sum(prices)\n✓ Noticed, line 2: test_one" in diff and "cents'\n! Untested, line 6" in diff
    )
