"""Which files are tests, by each ecosystem's conventions."""

# ruff: noqa: E501

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal

from attrs import frozen


@frozen
class Convention:
    """Patterns, parted by spaces, that hold at any depth unless they start with a slash.

    One that ends with a slash is a folder. `FILE:a.b` is only that section of the file.
    Letter case counts only in a pattern with a capital, so that `Latest.java` is no `*Test.java`.
    """

    tests: str  # with their fixtures and snapshots
    setup: str = ""  # what says which tests run, and how
    mark: str = ""  # a regular expression for "PATH\nTEXT" of a file of tests with any other name


# fmt: off
CONVENTIONS = {
    "Any": Convention(
        "test/ tests/ /testing/ /t/ spec/ specs/ e2e/ fixtures/ testdata/ test_data/ test-data/ golden/ "
        "*.snap *.golden *.expected *.approved.* expected/ *.bats test.sh test_*.sh *_test.sh "
        "expected expected*.txt expected*.out expected*.json expected*.csv expected*.xml expected*.html expected*.yaml",
    ),
    "Python": Convention(
        "test_*.py *_test.py *_tests.py test.py tests.py cassettes/ *.ambr",
        "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc sitecustomize.py usercustomize.py *.pth "
        "pyproject.toml:tool.pytest pyproject.toml:tool.tox pyproject.toml:tool.coverage pyproject.toml:tool.hatch.envs "
        "pyproject.toml:project.entry-points.pytest11 setup.cfg:tool:pytest",
    ),
    "JavaScript": Convention(
        "*.test.* *.spec.* *.test-d.ts *.cy.* *-test.*js *_test.*js *_test.ts test-*.*js test.*js test.ts *.snapshot "
        "__tests__/ __mocks__/ __snapshots__/ __fixtures__/ cypress/",
        "jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* .mocharc* ava.config.* karma.conf.* "
        "playwright.config.* cypress.config.* .nycrc* .c8rc* .taprc .npmrc "
        "package.json:scripts package.json:jest package.json:mocha package.json:ava package.json:nyc package.json:c8 package.json:tap",
        r"""\.[cm]?[jt]sx?\n(?:.*\n)*?(?:test|it|describe)(?:\.\w+)?\(["'`]""",
    ),
    "Go": Convention("*_test.go"),
    "Rust": Convention(
        "tests.rs *_test.rs *_tests.rs",
        ".cargo/config .cargo/config.toml nextest.toml Cargo.toml:test Cargo.toml:profile.test Cargo.toml:package.autotests "
        "Cargo.toml:lib.test Cargo.toml:lib.doctest Cargo.toml:lib.harness Cargo.toml:features.default Cargo.toml:workspace.default-members",
    ),
    "Java": Convention(
        "*Test.java *Tests.java *IT.java *Test.kt *Tests.kt testFixtures/ androidTest/ integrationTest/",
        "pom.xml build.gradle build.gradle.kts junit-platform.properties testng.xml .mvn/",
        r"\.(?:java|kt)\n(?:.*\n)*?[ \t]*@Test\b",
    ),
    "Ruby": Convention(
        "*_spec.rb *_test.rb test_*.rb *.feature step_definitions/",
        ".rspec spec_helper.rb rails_helper.rb test_helper.rb Rakefile cucumber.yml",
        r"\.rb\n(?:.*\n)*?(?:RSpec\.describe |class .*< Minitest::Test)",
    ),
    "C": Convention(
        "test_*.c test_*.cc test_*.cpp test_*.h *_test.c *_test.cc *_test.cpp *_unittest.cc test.c tests.c test.cpp tests.cpp unittests/",
        "CTestCustom.cmake CTestConfig.cmake",
        r"\.(?:c|cc|cpp)\n(?:.*\n)*?(?:TEST|TEST_F|TEST_CASE|START_TEST)\(",
    ),
}
# fmt: on


def role_of(path: str) -> Literal["code", "test", "setup"]:
    """By its name alone. A file of which only `sections` are set-up counts as code here."""
    setup, tests = _matchers()
    return "setup" if setup.search(path) else "test" if tests.search(path) else "code"


def is_marked(path: str, text: str) -> bool:
    """Whether its text shows that this is a file of tests."""
    marks = (row.mark for row in CONVENTIONS.values() if row.mark)
    return any(re.match(f".*{mark}", f"{path.lower()}\n{text}") for mark in marks)


def sections(path: str) -> list[str]:
    """The sections of this file that say how tests run."""
    name = path.rpartition("/")[2].lower()
    patterns = (pattern for row in CONVENTIONS.values() for pattern in row.setup.split())
    return [each.partition(":")[2] for each in patterns if each.lower().startswith(f"{name}:")]


@cache
def _matchers() -> tuple[re.Pattern[str], re.Pattern[str]]:
    rows = CONVENTIONS.values()
    return _any_of(row.setup for row in rows), _any_of(row.tests for row in rows)


def _any_of(rows: Iterable[str]) -> re.Pattern[str]:
    def regex(pattern: str) -> str:
        start = "^" if pattern.startswith("/") else "(?:^|/)"
        body = re.escape(pattern.removeprefix("/")).replace(r"\*", "[^/]*")
        body = f"(?i:{body})" if pattern.islower() else body
        return start + body + ("" if pattern.endswith("/") else r"\Z")

    return re.compile("|".join(regex(p) for row in rows for p in row.split() if ":" not in p))
