"""Amounts of money, as people read them."""

from math import floor, log10


def amount(value: float) -> str:
    """To the cent, or to three figures below one: most models cost a fraction of a cent."""
    places = 2 if value == 0 or abs(value) >= 1 else 2 - floor(log10(abs(value)))
    whole, _, fraction = f"{value:,.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
