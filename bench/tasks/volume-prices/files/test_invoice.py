import unittest

import catalog
import invoice

PRICES = catalog.load("prices.csv")


class TotalTest(unittest.TestCase):
    def test_small_order(self):
        self.assertEqual(invoice.total(PRICES, "2 bolt\n3 nut"), 145)

    def test_lines_count_together(self):
        self.assertEqual(invoice.total(PRICES, "30 washer\n30 washer"), 360)

    def test_volume_price(self):
        self.assertEqual(invoice.total(PRICES, "150 bolt"), 5250)
