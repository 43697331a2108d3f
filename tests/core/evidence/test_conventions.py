"""Which files count as tests, by their names and by their text."""

import pytest

from skein_core.evidence.conventions import is_marked, role_of, sections

TESTS = """
    tests/helpers.py src/shop/test_cart.py cart_test.py shop/tests.py cassettes/login.yaml
    src/cart.test.ts src/cart.spec.jsx src/__tests__/cart.js src/__mocks__/fs.js test.mjs
    cart_test.go pkg/testdata/input.go
    tests/totals.rs src/tests.rs src/cart_tests.rs
    src/test/java/Helper.java app/CartTest.java app/CartIT.java app/CartTests.kt
    spec/support/user.rb lib/cart_spec.rb features/pay.feature
    test_cart.c lib/cart_test.cc unittests/main.cpp
    src/__snapshots__/cart.js.snap src/snapshots/total.snap total.ambr out.golden a.approved.txt
    fixtures/user.json data/expected_total.json expected.txt
    TESTS/Helpers.py Tests/Cart.swift src/Test_Cart.PY src/Cart.Test.JS Fixtures/user.json
"""
SETUP = """
    conftest.py tests/conftest.py pytest.ini tox.ini sitecustomize.py
    jest.config.ts web/vitest.config.mjs .mocharc.yml .npmrc src/setupTests.js
    .cargo/config.toml .config/nextest.toml pom.xml app/build.gradle.kts
    .rspec spec/spec_helper.rb Rakefile CTestCustom.cmake PyTest.INI Jest.Config.js
"""
CODE = """
    src/cart.py latest.py contest/entry.py src/expected_value.py src/shop/testing/clock.py
    src/attest.js src/protests.ts src/expected.ts cart.go testing.go src/lib.rs src/latest.rs
    app/Latest.java app/Edit.java app/AUDIT.md lib/inspect.rb contest.c src/t/cart.c
    pyproject.toml package.json Cargo.toml Makefile README.md tests.md
"""


@pytest.mark.parametrize(("role", "paths"), [("test", TESTS), ("setup", SETUP), ("code", CODE)])
def test_a_name_gives_the_role(role, paths):
    assert {path: role_of(path) for path in paths.split() if role_of(path) != role} == {}


@pytest.mark.parametrize(
    ("path", "text", "marked"),
    [
        ("qa/cart.js", 'const a = 1;\ntest("total", () => {});\n', True),
        ("qa/Cart.TSX", "describe.each(`a`)", True),
        ("qa/Totals.java", "class Totals {\n  @Test\n  void adds() {}\n}\n", True),
        ("qa/cart.rb", "RSpec.describe Cart do\nend\n", True),
        ("qa/cart.cc", "#include <gtest/gtest.h>\nTEST(Cart, Adds) {}\n", True),
        ("src/cart.js", 'if (pattern.test("a")) {\n  it("b");\n}\n', False),
        ("src/Totals.java", "@TestOnly\nclass Totals {}\n", False),
        ("README.md", 'cart.js\ntest("total", () => {});\n', False),
    ],
)
def test_the_text_shows_tests_under_an_unusual_name(path, text, marked):
    assert is_marked(path, text) == marked


def test_only_some_sections_of_a_manifest_say_how_tests_run():
    assert "tool.pytest" in sections("api/pyproject.toml")
    assert "scripts" in sections("Package.JSON") and "version" not in sections("package.json")
    assert "lib.test" in sections("cargo.toml")
    assert sections("my-package.json") == []
