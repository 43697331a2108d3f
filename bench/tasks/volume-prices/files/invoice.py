from orders import quantities
from pricing import unit_price


def total(prices, order):
    """The order's price in cents."""
    return sum(
        quantity * unit_price(prices, product, quantity)
        for product, quantity in quantities(order).items()
    )
