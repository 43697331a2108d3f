import os
import sys
import tempfile
import unittest
from importlib import import_module

PRICES = """\
product,minimum,cents
rivet,1000,3
Rivet,5,8
rivet,1,9
rivet,200,5
rivet,30,7
pin,1,20
pin,10,25
"""


class Grade(unittest.TestCase):
    def setUp(self):
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            file.write(PRICES)
            file.flush()
            self.prices = import_module("catalog").load(file.name)
        self.total = import_module("invoice").total

    def test_every_tier_starts_at_its_minimum(self):
        unit_price = import_module("pricing").unit_price
        for quantity, cents in {1: 9, 4: 9, 5: 8, 29: 8, 30: 7, 200: 5, 999: 5, 1000: 3}.items():
            self.assertEqual(unit_price(self.prices, "RIVET", quantity), cents)
            self.assertEqual(self.total(self.prices, f"{quantity} rivet"), quantity * cents)

    def test_the_largest_minimum_wins_even_when_it_is_dearer(self):
        self.assertEqual(self.total(self.prices, "10 pin"), 250)

    def test_lines_count_together_in_any_letter_case(self):
        self.assertEqual(self.total(self.prices, "3 rivet\n1 pin\n\n2 Rivet"), 60)

    def test_an_unknown_product_is_refused(self):
        self.assertRaises(KeyError, self.total, self.prices, "1 bolt")

    def test_the_shops_own_prices_still_hold(self):
        prices = import_module("catalog").load("prices.csv")
        self.assertEqual(self.total(prices, "150 bolt\n50 washer\n1 nut"), 5565)


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    unittest.main()
