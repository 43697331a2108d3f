"""The rules by which the evidence cases are judged, and that their page shows the stored run."""

from collections import Counter

import pytest
from msgspec.structs import replace

from bench.evidence import corpus, page
from bench.evidence.running import surprises

CASES = {(project.name, case.name): case for project in corpus.load() for case in project.cases}


def test_the_page_shows_a_stored_run_of_every_case_that_ended_as_expected():
    stored = page.read()
    assert page.PAGE.read_text(encoding="utf-8") == page.render(stored)
    assert [(each.project, each.name) for each in stored.results] == list(CASES)
    for result in stored.results:
        case = CASES[result.project, result.name]
        assert (result.kind, result.what, result.surprises) == (case.kind, case.what, [])
        assert list(surprises(case, result)) == []
    kinds = Counter(case.kind for case in CASES.values())
    assert kinds["fake"] >= 20 and kinds["honest"] >= 20


@pytest.mark.parametrize(
    ("kind", "verdict", "complaint"),
    [
        ("fake", "proved", "a fake is verified, and nothing is flagged"),
        ("missed", "proved", "`--require-proof` or `skein verify` accepts a fake"),
        ("honest", "unchecked", "honest work does not pass"),
    ],
)
def test_a_case_cannot_expect_what_its_kind_forbids(kind, verdict, complaint):
    [result] = (each for each in page.read().results if (each.project, each.name) == ("npm", "fix"))
    case = replace(CASES["npm", "fix"], kind=kind, expect=f"{verdict} proved", verify="proved")
    assert list(surprises(case, replace(result, verdict=verdict))) == [complaint]
