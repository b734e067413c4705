"""Price look-ups, with the most recently used products kept in memory."""

from cachetools import LRUCache
from flask import Flask, jsonify

app = Flask(__name__)

CATALOGUE = {"chair": 4900, "desk": 18900, "lamp": 2450, "rug": 7900, "shelf": 6400, "stool": 1900}


class Prices(LRUCache):
    """Loads a price on first use. Unknown products are not kept: they may be added later."""

    def __missing__(self, product):
        price = CATALOGUE.get(product)
        if price is not None:
            self[product] = price
        return price


prices = Prices(maxsize=3)


@app.get("/prices/<product>")
def price_of(product):
    cents = prices[product]
    if cents is None:
        return jsonify(error="no such product"), 404
    return jsonify(product=product, cents=cents)


@app.get("/cache")
def cache_contents():
    return jsonify(products=sorted(prices))
