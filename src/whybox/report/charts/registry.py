"""Which charts each kind of result has. A chart is a Vega-Lite specification, defined once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whybox.core.result import Result

Spec = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    draw: Callable[..., Spec]
    reading: str  # one line on how to read it
    sums_the_rest: bool = False  # in one more bar


CHARTS: dict[type[Result], dict[str, Chart]] = {}


def chart[Draw: Callable[..., Spec]](
    result_type: type[Result], kind: str, reading: str, sums_the_rest: bool = False
) -> Callable[[Draw], Draw]:
    """Register a function from a result to a specification. A result's first chart is its default."""

    def register(draw: Draw) -> Draw:
        CHARTS.setdefault(result_type, {})[kind] = Chart(draw, reading, sums_the_rest)
        return draw

    return register
