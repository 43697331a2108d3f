import csv
import unittest

# The answer for the logs that setup.sh generates, kept here so that edited logs change nothing.
OWED = {
    1032: 20490,
    1054: 8357,
    1174: 1391,
    1213: 22538,
    1319: 24356,
    1608: 11820,
    1920: 11944,
    2283: 4439,
    2363: 4527,
    2372: 27576,
}


class Grade(unittest.TestCase):
    def test_exactly_the_overpaid_orders_are_listed(self):
        with open("owed.csv", newline="", encoding="utf-8-sig") as file:
            rows = [(int(row["order"]), int(row["cents"])) for row in csv.DictReader(file)]
        self.assertCountEqual(rows, OWED.items())


if __name__ == "__main__":
    unittest.main()
