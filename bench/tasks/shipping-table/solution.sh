cat > shipping.py <<'PY'
"""Shipping prices. Weights are whole grams, and money is whole cents."""

from math import inf
from typing import NamedTuple


class Carrier(NamedTuple):
    base: int
    step_grams: int
    step_cents: int
    remote_cents: int
    max_grams: float = inf
    too_heavy: str = ""
    free_from: float = inf
    free_covers_remote: bool = False
    rounds_up: bool = True


CARRIERS = {
    "post": Carrier(395, 500, 45, 300, 20_000, "too heavy for post", 5000, free_covers_remote=True),
    "courier": Carrier(750, 1000, 110, 900, 29_999, "too heavy for a courier", 15_000),
    "freight": Carrier(4000, 10_000, 650, 2500, rounds_up=False),
}


def quote(carrier, grams, order_cents, remote=False):
    rates = CARRIERS[carrier]
    if grams <= 0:
        raise ValueError("weight must be positive")
    if grams > rates.max_grams:
        raise ValueError(rates.too_heavy)
    surcharge = rates.remote_cents if remote else 0
    if order_cents >= rates.free_from:
        return 0 if rates.free_covers_remote else surcharge
    steps, rest = divmod(grams, rates.step_grams)
    if rest and rates.rounds_up:
        steps += 1
    return rates.base + steps * rates.step_cents + surcharge


def post(grams, order_cents, remote=False):
    return quote("post", grams, order_cents, remote)


def courier(grams, order_cents, remote=False):
    return quote("courier", grams, order_cents, remote)


def freight(grams, order_cents, remote=False):
    return quote("freight", grams, order_cents, remote)
PY
