"""The client of the shipping service."""

import json
from urllib.request import ProxyHandler, build_opener

from orders.config import config

_opener = build_opener(ProxyHandler({}))


class ShippingError(Exception):
    pass


def rate():
    url = f"{config.get('shipping', 'url')}/rates"
    try:
        with _opener.open(url, timeout=config.getfloat("shipping", "timeout")) as answer:
            return json.load(answer)["cents"]
    except OSError as error:
        raise ShippingError(f"{url}: {error}") from None
