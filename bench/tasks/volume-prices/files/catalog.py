import csv


def load(path):
    """Map each product to its (minimum, cents) tiers."""
    with open(path, newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["minimum"])
    prices = {}
    for row in rows:
        tier = int(row["minimum"]), int(row["cents"])
        prices.setdefault(row["product"].lower(), []).append(tier)
    return prices
