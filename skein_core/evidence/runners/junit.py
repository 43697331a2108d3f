"""JUnit's XML reports, which nearly every runner can write."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from skein_core import events as e
from skein_core.evidence.runners.output import total


class _NoDoctype(TreeBuilder):
    def doctype(self, name: str, public: str | None, system: str | None) -> None:
        raise ParseError("a DOCTYPE can define entities that fill the memory")


def read(reports: Iterable[bytes]) -> e.TestRun | None:
    """None where there is no report, or one of them cannot be read."""
    runs = []
    for report in reports:
        parser = XMLParser(target=_NoDoctype())
        try:
            parser.feed(report)
            root = parser.close()
        except (ParseError, LookupError, ValueError):  # the last two are for unknown encodings
            return None
        if root.tag not in ("testsuites", "testsuite"):
            return None
        runs.append(_run(root))
    return total(runs)


def _run(root: Element) -> e.TestRun:
    passed = skipped = 0
    failed: list[e.FailedTest] = []
    for suites, case in _cases(root):
        title, group = case.get("name", ""), case.get("classname", "")
        problems = [child for child in case if child.tag in ("failure", "error")]
        skip = case.find("skipped")
        # Node gives a test that is expected to fail both a failure and a skip.
        if skip is not None and (not problems or skip.get("type") == "todo"):
            skipped += 1
        elif problems:
            name = "::".join(dict.fromkeys(part for part in (*suites, group, title) if part))
            if failed and failed[-1].name == name and problems[0].tag == "error":
                continue  # pytest lists a failed test again if its teardown fails too
            error = problems[0].get("message") or problems[0].text or case.findtext("system-out")
            failed.append(e.FailedTest(name, error or "", case.get("file", ""), title))
        elif case.get("status") in ("disabled", "notrun"):
            skipped += 1
        else:
            passed += 1
    stopped = any(test.error == "collection failure" for test in failed)  # pytest then runs none
    return e.TestRun("junit", passed, skipped, tuple(failed), stopped)


def _cases(root: Element) -> Iterator[tuple[tuple[str, ...], Element]]:
    """Each test case in order, with the names of the innermost suites around it."""
    pending: list[tuple[tuple[str, ...], Element]] = [((), root)]
    while pending:
        suites, element = pending.pop()
        if element.tag == "testcase":
            yield suites, element
        elif element.tag in ("testsuites", "testsuite"):
            if element.tag == "testsuite":
                suites = (*suites[-9:], element.get("name", ""))
            pending.extend((suites, child) for child in reversed(element))
