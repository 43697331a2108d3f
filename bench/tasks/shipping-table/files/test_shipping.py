import unittest

import shipping


class ShippingTest(unittest.TestCase):
    def test_prices(self):
        self.assertEqual(shipping.post(1000, 2000), 485)
        self.assertEqual(shipping.courier(2000, 2000, remote=True), 1870)
        self.assertEqual(shipping.freight(50_000, 2000), 7250)

    def test_large_orders_ship_free(self):
        self.assertEqual(shipping.post(1000, 9000), 0)

    def test_too_heavy(self):
        self.assertRaises(ValueError, shipping.post, 25_000, 2000)
