from bisect import bisect_right


def unit_price(prices, product, quantity):
    tiers = prices[product.lower()]
    index = bisect_right([minimum for minimum, _ in tiers], quantity)
    return tiers[index - 1][1]
