import unittest

from export import to_ical
from items import parse


class ExportTest(unittest.TestCase):
    def test_commas_are_escaped(self):
        self.assertIn(r"SUMMARY:Eggs\, milk", to_ical(parse("Eggs, milk")[0]))
