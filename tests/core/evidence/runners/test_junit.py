"""Reading JUnit's XML reports."""

import pytest

from skein_core.evidence.runners import junit
from tests.core.evidence.runners.recorded import counts, errors, output


def report(name: str) -> bytes:
    return output(f"junit/{name}").encode()


@pytest.mark.parametrize(
    ("name", "expected"), [("pytest", (3, 2, 9)), ("ctest", (1, 3, 4)), ("node", (3, 2, 2))]
)
def test_a_real_report_counts_each_test_once(name, expected):
    run = junit.read([report(name)])
    assert (run.runner, counts(run)) == ("junit", expected)


def test_tests_of_one_name_are_told_apart_by_their_suites():
    assert errors(junit.read([report("node")])) == {
        "cart::total::test::adds": "2 == 3",
        "till::total::test::adds": "2 == 3",
    }


def test_a_reports_errors_hold_no_addresses():
    error = errors(junit.read([report("pytest")]))["pytest::tests.test_shop::test_both"]
    assert error == "ValueError: <object object at 0x…>"


def test_reports_are_summed():
    assert counts(junit.read([report("node"), report("ctest")])) == (4, 5, 6)


@pytest.mark.parametrize(("codec", "declared"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-16")])
def test_a_report_from_windows_is_read(codec, declared):
    text = output("junit/node").replace("utf-8", declared).replace("\n", "\r\n")
    assert junit.read([text.encode(codec)]) == junit.read([report("node")])


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        b"<testsuite><testcase",
        b"<coverage/>",
        b'<?xml version="1.0" encoding="none"?><testsuite/>',
        b"<!DOCTYPE testsuite><testsuite/>",
        '<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite/>'.encode("utf-16"),
    ],
)
def test_one_bad_report_makes_the_run_unreadable(bad):
    assert junit.read([report("node"), bad]) is None


def test_no_report_is_no_run():
    assert junit.read([]) is None
