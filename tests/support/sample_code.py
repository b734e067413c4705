"""A small repo with the kinds of names, imports and files that look-ups must cope with."""

SAMPLE_CODE = {
    ".gitignore": "generated/\n",
    "src/shop/__init__.py": "from shop.prices import total as grand_total\n",
    "src/shop/prices.py": """
        import functools

        RATES = {
            "std": 20,
        }


        @functools.cache
        def total(
            items: tuple[int, ...], rate="std"
        ) -> int:
            def taxed(price):
                return price + price * RATES[rate] // 100

            result = sum(taxed(item) for item in items)
            return result
    """,
    "src/shop/cart.py": """
        from shop import prices
        from .prices import total as add_up


        class Cart:
            limit: int = 10

            def __init__(self):
                self.items = []

            def checkout(self):
                return add_up(self.items), self.size()

            def size(self):
                return len(self.items)

            def clear(self):
                self.items = []
                return self.items


        class GiftCart(Cart):
            def size(self):
                return prices.total(())
    """,
    "src/shop/report.py": """
        from shop import grand_total
        from shop.cart import Cart


        class Report:
            def checkout(self):
                total = 0  # not the total in prices
                return total


        def run(unknown, kind):
            Cart().checkout()
            Report().checkout()
            unknown.checkout()
            getattr(unknown, "checkout")
            match kind:
                case "sum":
                    return grand_total(())
    """,
    "src/shop/legacy.py": (
        "# coding: latin-1\r\nfrom shop.prices import total\r\n\x0c\r\n"
        "def café():\r\n    return 'é', total(())\r\n"
    ).encode("latin-1"),
    "src/shop/marked.py": b"\xef\xbb\xbfdef first(): pass\n",
    "src/shop/newer.py": """
        def largest[T](items: list[T]) -> T:
            try:
                return max(items)
            except ValueError, TypeError:
                return t"{items}"
    """,
    "src/shop/broken.py": "from shop.prices import total\ndef half_written(:\n    total()\n",
    "src/shop/schema.sql": "CREATE TABLE carts (\n    id INTEGER\n);\n",
    "generated/copy.py": "def total(): pass\n",
    "env/pyvenv.cfg": "",
    "env/lib/copy.py": "def total(): pass\n",
    ".env": "TOKEN=planted-in-dotenv\n",
}
