import re
import shutil

import duckdb
import pytest

from skein_cli.exports import atif, html, markdown, parquet
from skein_core import Session
from tests.attempted import MARKUP, attempt, stamped, whole
from tests.cli.exports.test_export import Page, data_of, in_a_browser, rendered

SESSION = Session(stamped(whole([attempt(1, MARKUP), attempt(2), attempt(3)])))
REASON = "Attempt 3 is chosen: it is the only one that passes."


def holds_the_table(page):
    text = "".join(page.text.split())
    assert "→3Proved4lines$0.2500mock0000000003" in text and REASON in page.text
    assert "1Failed9lines$0.2500<imgsrc=x>[red]a|b" in text and "img" not in page.tags


def test_markdown_has_the_table_and_each_report():
    page = rendered(markdown.document(SESSION))
    holds_the_table(page)
    assert all(f"Report {number}." in page.text for number in (1, 2, 3))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_the_table(tmp_path):
    path = tmp_path / "page.html"
    path.write_text(html.document(SESSION))
    source = in_a_browser(path.as_uri(), tmp_path)
    holds_the_table(Page(source))
    assert source.count('<tr class="winner">') == 1
    assert set(re.findall('is-green">(.*?)<', source)) == {"Proved"}


def test_the_page_holds_the_table_as_data():
    (table,) = [it["table"] for it in data_of(html.document(SESSION))["entries"] if "table" in it]
    assert [row["cells"]["#"] for row in table["rows"]] == ["→ 3", "2", "1"]
    assert table["reason"] == REASON


def test_a_trajectory_has_the_childrens_cost_in_its_totals():
    trajectory = atif.trajectory(SESSION)
    totals = trajectory["final_metrics"]
    assert (totals["total_cost_usd"], totals["total_prompt_tokens"]) == (0.75, 3000)
    assert [each["cost_usd"] for each in totals["extra"]["children"].values()] == [0.25] * 3
    assert any(REASON in step["message"] for step in trajectory["steps"])


@pytest.mark.parametrize("table", ["calls", "states", "units"])
def test_each_parquet_table_adds_up_to_what_was_spent(tmp_path, table):
    parquet.write(SESSION, tmp_path)
    query = f"SELECT sum(cost), sum(input_tokens) FROM '{tmp_path}/{table}/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(0.75, 3000)]
