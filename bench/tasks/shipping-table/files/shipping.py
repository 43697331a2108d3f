"""Shipping prices. Weights are whole grams, and money is whole cents."""


def post(grams, order_cents, remote=False):
    if grams <= 0:
        raise ValueError("weight must be positive")
    if grams > 20_000:
        raise ValueError("too heavy for post")
    if order_cents >= 5000:
        return 0
    price = 395 + (grams + 499) // 500 * 45
    if remote:
        price += 300
    return price


def courier(grams, order_cents, remote=False):
    if grams <= 0:
        raise ValueError("weight must be positive")
    if grams >= 30_000:
        raise ValueError("too heavy for a courier")
    price = 750 + (grams + 999) // 1000 * 110
    if order_cents >= 15_000:
        price = 0
    if remote:
        price += 900
    return price


def freight(grams, order_cents, remote=False):
    if grams <= 0:
        raise ValueError("weight must be positive")
    price = 4000 + grams // 10_000 * 650
    if remote:
        price += 2500
    return price
