"""A Python project with a bug and passing tests, for the tests of verdicts that name tests."""

import sys

from skein_runtime import call

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q -p no:cacheprovider"
UNITTEST = f"{sys.executable} -m unittest"
HEAD = "import unittest\n\nimport cart\n\n\nclass Case(unittest.TestCase):\n"


def a_test(title, condition):
    return f"    def test_{title}(self):\n        self.assertEqual({condition})\n\n"


FILES = {
    "cart.py": (
        "def total(prices):\n    return sum(prices[:-1])\n\n\n"
        "def label(cents):\n    return f'{cents} cents'\n"
    ),
    "tests/__init__.py": "",
    "tests/test_cart.py": HEAD + a_test("empty", "cart.total([]), 0"),
    "tests/test_label.py": HEAD + a_test("label", "cart.label(5), '5 cents'"),
    "README.md": "# Shop\n",
    ".gitignore": "__pycache__/\nreports/\ndist/\n",
}
OLD_FAILURE = {"tests/test_old.py": HEAD + a_test("old", "1 + 1, 3")}
RED_TEST = {"tests/test_sum.py": HEAD + a_test("sum", "cart.total([1, 2]), 3")}


def create(folder, files=FILES):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def check(command):
    return call("check", command=command)


FIX = edit("cart.py", "prices[:-1]", "prices")
TIDY = edit("cart.py", "f'{cents} cents'", "str(cents) + ' cents'")
BREAK = edit("cart.py", "} cents", "} c")
NEW_TEST = edit(
    "tests/test_cart.py",
    "    def test_empty",
    a_test("one", "cart.total([4]), 4") + "    def test_empty",
)
