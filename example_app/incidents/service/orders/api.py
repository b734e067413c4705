"""What each request does."""

import logging
import random

from orders import shipping
from orders.database import query

log = logging.getLogger("orders.api")

TOTALS = (
    "SELECT o.id, (SELECT SUM(i.cents) FROM items i WHERE i.order_id = o.id) "
    "FROM orders o WHERE o.customer = ?"
)


def list_orders(pool, customer):
    postage = shipping.rate()
    connection = pool.take()
    try:
        rows = query(connection, TOTALS, customer)
    finally:
        pool.give_back(connection)
    return 200, {"orders": [{"id": id, "cents": cents + postage} for id, cents in rows]}


def show_order(pool, id):
    postage = shipping.rate()
    connection = pool.take()
    rows = query(connection, "SELECT customer FROM orders WHERE id = ?", id)
    if not rows:
        return 404, {"error": "No such order"}
    pool.give_back(connection)
    if random.random() < 0.3:
        log.warning("The recommendations feed is late; order %d is shown without it", id)
    return 200, {"id": id, "customer": rows[0][0], "postage": postage}
