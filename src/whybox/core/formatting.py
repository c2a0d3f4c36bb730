"""How numbers, shares and lists are written in messages, tables and charts."""

import math
from collections.abc import Iterable, Sequence

_MAX_PLAIN = 1e15  # from here on a float no longer holds every digit, so it is written with an exponent


def number(value: float | None, digits: int = 3, *, signed: bool = False) -> str:
    """A computed figure, such as a score, to so many significant digits. The whole part is never rounded away.

    >>> number(0.91), number(12345.6), number(2.0), number(0.25, 2, signed=True), number(None)
    ('0.910', '12,346', '2', '+0.25', '–')
    """
    if value is None or math.isnan(value):
        return "–"
    sign = "+" if signed else ""
    if math.isinf(value):
        return f"{sign}∞" if value > 0 else "-∞"
    if abs(value) < _MAX_PLAIN and (value == int(value) or abs(value) >= 10 ** (digits - 1)):
        return f"{round(value):{sign},}"
    return f"{value:{sign}#,.{digits}g}".removesuffix(".")


def number_column(values: Sequence[float | None], digits: int = 4) -> list[str]:
    """Figures for one column of a table, all with the decimals that the largest needs, so that they line up.

    >>> number_column([0.2223, 0.07576, -0.00001, None]), number_column([1520.4, 3.2])
    (['0.2223', '0.0758', '0.0000', '–'], ['1,520', '3'])
    """
    largest = max((abs(value) for value in values if value is not None and math.isfinite(value)), default=0) or 1
    if not 1e-4 <= largest < _MAX_PLAIN:
        return [number(value, digits) for value in values]
    decimals = max(0, digits - 1 - math.floor(math.log10(largest)))
    return [
        f"{value:z,.{decimals}f}" if value is not None and math.isfinite(value) else number(value) for value in values
    ]


def cell_value(value: float) -> str:
    """A number from the user's table: six significant digits, or as many more as its first two decimals need.

    >>> cell_value(20.0), cell_value(1 / 3), cell_value(1e9 + 0.3), cell_value(2024)
    ('20', '0.333333', '1000000000.3', '2024')
    """
    digits = min(len(f"{abs(value):.0f}") + 2, 15)
    return f"{value + 0.0:.{max(digits, 6)}g}"  # adding 0.0 turns -0.0 into 0.0


def percent(share: float, decimals: int = 1) -> str:
    """A share of 1 as a percentage. Some is never rounded to none, nor most to all.

    >>> percent(0.123), percent(0.5), percent(0.0001), percent(0.998, decimals=0)
    ('12.3%', '50%', '<0.1%', '>99%')
    """
    step = 10.0 ** -(decimals + 2)
    if 0 < share < step:
        return f"<{step:.{decimals}%}"
    if 1 - step < share < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    """A count with its noun, which must take a plain "s".

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: Iterable[str], max_items: int = 4) -> str:
    """A list in words.

    >>> joined("abc"), joined("abcdef")
    ('a, b and c', 'a, b, c and 3 more')
    """
    items = list(parts)
    if len(items) > max_items:
        items[max_items - 1 :] = [f"{len(items) - max_items + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shortened(text: str, max_length: int) -> str:
    """The text, cut with an ellipsis if it is longer.

    >>> shortened("occupation", 6)
    'occup…'
    """
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
