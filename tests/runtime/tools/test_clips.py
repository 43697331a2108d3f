"""Whatever a tool leaves out, it says how to get."""

import re

import pytest

from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.find import GREP
from skein_runtime.tools.read import READ
from skein_runtime.tools.write import WRITE
from tests.runtime.tools.file_tools import Unit, put

LINES = "".join(f"line {number}\n" for number in range(1, 501))


@pytest.fixture
def unit(workspace):
    put(workspace, {"long": LINES, "wide": "x" * 400 + " end\n"})
    return Unit(workspace)


def following(unit, text):
    offset = re.search(r"`read` with offset=(\d+)", text)[1]
    return unit.run(READ, path="long", offset=offset, limit=1).text.split("\n")[0]


def test_an_edit_names_the_first_line_that_it_does_not_show(unit):
    result = unit.run(EDIT, path="long", old="line 2", new="row 2", all=True)
    assert result.text.split("\n")[-2] == "213\trow 213"
    assert following(unit, result.text) == "214\trow 214"


def test_a_refused_edit_says_where_its_excerpt_goes_on(unit):
    assert "`grep` finds them" in unit.refusal(EDIT, path="long", old="line", new="row")
    refusal = unit.refusal(EDIT, path="long", old=LINES[:600] + "?", new="")
    assert following(unit, refusal) == "41\tline 41"


def test_a_cut_line_points_to_read(unit):
    found = unit.run(GREP, pattern="end").text
    edited = unit.run(EDIT, path="wide", old="end", new="last").text
    refused = unit.refusal(EDIT, path="wide", old="x", new="y")
    for text in (found, edited, refused):
        assert "[line cut]" in text and text.count("[Long lines are cut. `read`") == 1
    assert unit.run(READ, path="wide").text.endswith("x last")


def test_a_cut_diff_says_where_the_rest_is(unit):
    assert "changes. `read`" in unit.run(WRITE, path="new", content=LINES).diff
    assert "changes. `skein log" in unit.judge(WRITE, path="../new", content=LINES).diff


def test_zero_for_offset_and_limit_clips_nothing(unit):
    assert unit.run(READ, path="long", offset=0, limit=0).text.endswith("500\tline 500")
