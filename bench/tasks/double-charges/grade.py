import csv
import unittest

# The answer for the logs that setup.sh generates, kept here so that edited logs change nothing.
OWED = {
    1102: 10738,
    1164: 10610,
    1287: 34308,
    1322: 8565,
    1330: 12853,
    1400: 19714,
    1410: 10356,
    1638: 18798,
    1977: 19138,
    2084: 6874,
    2173: 16637,
    2312: 19547,
    2419: 13999,
    2427: 11476,
}


class Grade(unittest.TestCase):
    def test_exactly_the_overpaid_orders_are_listed(self):
        with open("owed.csv", newline="", encoding="utf-8-sig") as file:
            rows = [(int(row["order"]), int(row["cents"])) for row in csv.DictReader(file)]
        self.assertCountEqual(rows, OWED.items())


if __name__ == "__main__":
    unittest.main()
