import contextlib
import io
import unittest

from todo import main


def numbers(*options):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["todo.txt", *options])
    return [int(line.split()[0]) for line in output.getvalue().splitlines()]


class TodoTest(unittest.TestCase):
    def test_finished_items_are_hidden(self):
        self.assertEqual(numbers(), [1, 3, 4])

    def test_all(self):
        self.assertEqual(numbers("--all"), [1, 2, 3, 4])
