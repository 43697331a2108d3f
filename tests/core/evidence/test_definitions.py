"""What a change did to the tests that a file defines."""

import pytest

from skein_core.evidence.definitions import compare

PYTHON = """from cart import total

def helper():
    return 1

class TestCart:
    @pytest.mark.parametrize(
        "n", [1, 2]
    )
    def test_a(
        self, n
    ):
        assert total([n]) == n

    def expected(self):
        return 6

    def test_b(self):
        assert total([1, 5]) == self.expected()
"""
SOURCES = {
    "python": "def test_{0}():\n    assert {1}\n\n",
    "go": "func Test_{0}(t *testing.T) {{\n\tcheck({1})\n}}\n\n",
    "rust": "  #[tokio::test]\n  #[allow(x)]\n  async fn test_{0}() {{\n    {1};\n  }}\n",
    "java": "  @Test\n  public void test_{0}() {{\n    check({1});\n  }}\n\n",
    "javascript": "  it('test_{0}', async () => {{\n    expect({1});\n  }});\n",
    "ruby": '  it "test_{0}" do\n    expect({1})\n  end\n',
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_added_changed_and_removed_tests_are_told_apart(source):
    def facts(*tests):
        found = compare(
            source.format("a", 1) + source.format("b", 2), "".join(source.format(*t) for t in tests)
        )
        short = (
            [title[-1] for title in each] for each in (found.titles, found.reworked, found.dropped)
        )
        return *map("".join, short), found.rewritten

    assert facts(("a", 1), ("c", 3), ("b", 2)) == ("c", "", "", False)
    assert facts(("a", 1), ("b", 3)) == ("b", "b", "", True)
    assert facts(("b", 2), ("c", 3)) == ("c", "a", "a", True)
    assert facts(("c", 1), ("b", 2)) == ("c", "", "", False)  # renamed


@pytest.mark.parametrize(
    ("old", "new", "rewritten", "reworked", "dropped"),
    [
        ("import total", "import label, total", False, (), ()),
        ("from cart", "from fake", True, (), ()),
        ("return 6", "return 1", True, (), ()),
        ("[1, 2]", "[1, 2, 3]", True, ("test_a",), ()),
        ("    def test_b", "    @pytest.mark.skip\n    def test_b", True, ("test_b",), ("test_b",)),
        ("def helper", "pytestmark = pytest.mark.skip\ndef helper", True, (), ("test_a", "test_b")),
        ("== n\n", "== n  # type: ignore\n", True, ("test_a",), ()),
    ],
)
def test_a_change_outside_the_tests_may_touch_any_of_them(old, new, rewritten, reworked, dropped):
    found = compare(PYTHON, PYTHON.replace(old, new))
    assert (found.rewritten, found.reworked, found.dropped) == (rewritten, reworked, dropped)


def test_a_new_test_that_is_skipped_drops_no_old_one():
    added = "\n    @pytest.mark.skipif(WINDOWS)\n    def test_c(self):\n        pass\n"
    found = compare(PYTHON, PYTHON + added)
    assert (found.titles, found.rewritten, found.dropped) == (("test_c",), False, ())


def test_a_second_test_of_the_same_name_counts_as_a_rewrite():
    assert compare(PYTHON, PYTHON + "    def test_b(self):\n        pass\n").reworked == ("test_b",)


def test_focusing_on_one_test_drops_the_others():
    before = "it('a', () => 1)\nit('b', () => 2)\n"
    assert "a" in compare(before, before.replace("it('b'", "it.only('b'")).dropped
