import base64
import random

import pytest

from skein_core import events as e
from skein_core import prompts
from tests.core.simulation import Simulation, call

BASE64 = base64.b64encode(random.Random(0).randbytes(150_000)).decode()


def searched(text, pattern):
    run = Simulation().run(call("read", out=text), call("search", pattern=pattern))
    return run.of(e.Observed)[-1].text


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w+.*Error:",
        r"\w+.*\w+.*\w+:\s",
        r"(\w+)+: no",
        r"\w+.*(?=: no)",
        r"\w+.*(?<=: )",
        r"(\w{,9})+: n.\Z|{",
    ],
)
def test_repeats_over_a_long_run_of_letters_come_to_an_end(pattern):
    assert searched(f"{BASE64}\nKeyError: no", pattern).endswith(": KeyError: no")


@pytest.mark.parametrize(
    "pattern",
    [
        r"^\w+ \w+ = 42 \{$",
        r"\bÄRGER\b.größe",
        r"\d+ {\n",
        r"(?<=ärger )gr",
        r"größe(?! = 41)",
        r"(?=.*42)är(?=ger)",
        r"4\d{,2} .\Z|42 .$",
        r"(?x) größe \s = ",
        r"gr\u00f6\w+",
    ],
)
def test_pythons_patterns_work_in_any_letter_case_and_script(pattern):
    assert searched("first\nÄrger Größe = 42 {\nlast", pattern).endswith(
        "line 2: Ärger Größe = 42 {"
    )


def test_a_match_far_into_a_long_line_is_what_the_excerpt_shows():
    found = searched("x " * 1000 + "item-42 lost" + " y" * 1000, r"item-\d+ (gone|lost)")
    assert "line 6: x x" in found and "item-42 lost y" in found


def test_a_match_does_not_span_lines_and_a_pattern_that_could_run_away_is_named():
    assert searched("one\ntwo", r"one\s+two|^$") == prompts.NO_MATCH
    assert searched("a" * 300 + "!", r"(a+)+(?=$)") == prompts.NO_LITERAL_MATCH
