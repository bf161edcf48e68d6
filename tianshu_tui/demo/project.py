"""The demo's project: a shopping cart with one bug, and the tests that show it."""

from pathlib import Path

PROMPT = "The tests fail. Find out why, and fix it."

FILES = {
    "cart.py": '''\
"""A shopping cart. Prices are in cents."""

from dataclasses import dataclass

FREE_SHIPPING_FROM = 5000
SHIPPING = 490


@dataclass
class Item:
    name: str
    price: int
    quantity: int = 1


def subtotal(items):
    return sum(item.price * item.quantity for item in items)


def shipping(items):
    return 0 if subtotal(items) > FREE_SHIPPING_FROM else SHIPPING


def total(items):
    return subtotal(items) + shipping(items)
''',
    "test_cart.py": """\
import unittest

from cart import Item, total


class TotalTest(unittest.TestCase):
    def test_a_small_order_pays_shipping(self):
        self.assertEqual(total([Item("tea", 1200)]), 1690)

    def test_a_large_order_ships_free(self):
        self.assertEqual(total([Item("pot", 6000)]), 6000)

    def test_shipping_is_free_from_exactly_fifty(self):
        self.assertEqual(total([Item("cup", 1250, quantity=4)]), 5000)
""",
}


def create(folder: Path) -> None:
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
