"""What can be deployed: each release's subject, and its edits as (file, old text, new text)."""

_REBUILD = """\
CREATE TABLE new_items (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL,
    cents INTEGER NOT NULL,
    discount INTEGER NOT NULL CHECK (discount <= cents)
);
INSERT INTO new_items SELECT id, order_id, cents, 0 FROM items;
DROP TABLE items;
ALTER TABLE new_items RENAME TO items;
ANALYZE;
"""

_AUDIT = '''\
"""Keeps a receipt of each answer, for the auditors."""

import zlib

receipts = []


def keep(body):
    """Each receipt is sealed with all those before it."""
    seal = 0
    for receipt in tuple(receipts):
        seal = zlib.crc32(receipt, seal)
    receipts.append(f"{seal} {body}".encode().ljust(RECEIPT_BYTES))


RECEIPT_BYTES = 700_000
'''

RELEASES = {
    "wording": (
        "Reword the answer for an unknown page",
        [("orders/__main__.py", "No such page", "There is no such page")],
    ),
    "audit": (
        "Keep receipts for the auditors",
        [
            ("orders/audit.py", "", _AUDIT),
            ("orders/api.py", "import shipping", "import audit, shipping"),
            ("orders/api.py", "    if random", "    audit.keep(rows)\n    if random"),
        ],
    ),
    "discounts": (
        "Add discounts to items",
        [("migrations/002_discounts.sql", "", _REBUILD)],
    ),
    "gateway": (
        "Route outgoing calls through the gateway",
        [("config.ini", "url = $shipping", "url = $gateway")],
    ),
}
