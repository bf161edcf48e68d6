"""Formats exact amounts of money."""

from decimal import ROUND_FLOOR, Decimal


def format_usd(usd: Decimal, places: int = 2) -> str:
    """Rounded down, so that a balance that is just short of a minimum never looks equal to it."""
    shown = usd.quantize(Decimal(1).scaleb(-places), ROUND_FLOOR)
    return f"{'-' if shown < 0 else ''}${abs(shown):,f}"
