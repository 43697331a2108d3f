import os
import subprocess
import sys
import unittest
from importlib import import_module

GOOD = {
    "3": [3],
    " 10 , 2-4 ": [10, 2, 3, 4],
    "-3,9-": [1, 2, 3, 9, 10],
    "5-2,4-4": [5, 4, 3, 2],
    "1-9/3": [1, 4, 7],
    "8-3/2": [8, 6, 4],
    "-/4,6-/20": [1, 5, 9, 6],
    "3,1-4": [3, 1, 2, 4],
    "-,!2-/2": [1, 3, 5, 7, 9],
    "1-3,!1,1": [2, 3, 1],
    "!2,1-2": [1, 2],
    "4,!-": [],
}
BAD = ["", "0", "11", "0-3", "9-11/5", "11-", "!11", "1-5/0", "3/2", "1-5/", "1-2-3", "1 - 3"]
BAD += ["!", "!!2", "! 2", "+2", "1_0", "1-5/-1", "two"]


def command(*arguments):
    return subprocess.run([sys.executable, "pages.py", *arguments], capture_output=True, text=True)


class Grade(unittest.TestCase):
    def setUp(self):
        self.select = import_module("pages").select

    def test_selections(self):
        for spec, pages in GOOD.items():
            self.assertEqual(self.select(spec, 10), pages, spec)

    def test_a_bad_item_is_named(self):
        for item in BAD:
            for spec in (item, f"1,{item}"):
                with self.assertRaises(ValueError, msg=spec) as caught:
                    self.select(spec, 10)
                self.assertIn(item, str(caught.exception))

    def test_the_command_prints_pages(self):
        done = command("5", "-2,5")
        self.assertEqual((done.returncode, done.stdout), (0, "1 2 5\n"))

    def test_the_command_refuses_a_bad_spec(self):
        done = command("5", "1,4-77")
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("4-77", done.stderr)
        self.assertNotIn("Traceback", done.stderr)


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    unittest.main()
