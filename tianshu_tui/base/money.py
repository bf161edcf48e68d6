"""Formats amounts of money."""

from decimal import ROUND_FLOOR, Decimal


def format_usd(usd: Decimal, places: int = 2) -> str:
    """Rounded down, so that a balance that is just short of a minimum never looks equal to it."""
    shown = usd.quantize(Decimal(1).scaleb(-places), ROUND_FLOOR)
    return f"{'-' if shown < 0 else ''}${abs(shown):,f}"


def money(amount: float, currency: str = "USD") -> str:
    digits = 4 if 0 < abs(amount) < 0.1 else 2
    return f"{'-' if amount < 0 else ''}{'$' if currency == 'USD' else '¥'}{abs(amount):,.{digits}f}"
