from collections import Counter


def quantities(text):
    """Read an order with one "QUANTITY PRODUCT" a line."""
    counts = Counter()
    for line in text.splitlines():
        if line.strip():
            quantity, product = line.split()
            counts[product] += int(quantity)
    return counts
