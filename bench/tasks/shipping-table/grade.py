import ast
import os
import runpy
import sys
import unittest
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path

BEFORE = runpy.run_path(str(Path(__file__).parent / "files" / "shipping.py"))
NAMES = ("post", "courier", "freight")
GRAMS = [edge + off for edge in (0, 500, 1000, 10_000, 20_000, 30_000, 10**9) for off in (-1, 0, 1)]
ORDERS = (0, 4999, 5000, 14_999, 15_000, 10**9)


def outcomes(function):
    found = []
    for grams, cents, options in product(GRAMS, ORDERS, ({}, {"remote": True})):
        try:
            found.append(repr(function(grams=grams, order_cents=cents, **options)))
        except ValueError as error:
            found.append(repr(error))
    return found


class Grade(unittest.TestCase):
    def setUp(self):
        self.shipping = import_module("shipping")

    def assert_same(self, function, name):
        for after, before in zip(outcomes(function), outcomes(BEFORE[name]), strict=True):
            self.assertEqual(after, before, name)

    def test_nothing_changes_for_callers(self):
        for name in NAMES:
            self.assert_same(getattr(self.shipping, name), name)
            self.assert_same(partial(self.shipping.quote, name), name)

    def test_an_entry_alone_makes_a_carrier(self):
        for name in NAMES:
            self.shipping.CARRIERS["new"] = self.shipping.CARRIERS[name]
            # A message may be built from the carrier's key.
            after = [
                text.replace("new", name) for text in outcomes(partial(self.shipping.quote, "new"))
            ]
            self.assertTrue(after == outcomes(BEFORE[name]), name)

    def test_entries_hold_no_functions(self):
        self.assertNotIn("<function", repr(self.shipping.CARRIERS))

    def test_the_old_functions_only_call_quote(self):
        tree = ast.parse(Path("shipping.py").read_text())
        functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        for name in NAMES:
            function = functions[name]
            (statement,) = function.body[1:] if ast.get_docstring(function) else function.body
            self.assertRegex(ast.unparse(statement), r"^return quote\(")


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    unittest.main()
