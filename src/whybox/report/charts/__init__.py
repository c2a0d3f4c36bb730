"""Charts of results, for `.plot()`, the artifacts and the report alike. They take results and compute nothing."""

import pkgutil
from functools import cache
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from whybox.core.errors import InputError, suggest
from whybox.core.result import Result
from whybox.explain.arguments import checked_count
from whybox.report.charts.fitting import fitted
from whybox.report.charts.registry import CHARTS, Chart, Spec
from whybox.report.charts.style import THEME

if TYPE_CHECKING:
    import altair


@cache
def _register_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


def charts_of_type(result_type: type[Result]) -> dict[str, Chart]:
    """The charts by kind, the default first."""
    _register_all()
    return CHARTS.get(result_type, {})


def charts_of(result: Result) -> dict[str, Chart]:
    return charts_of_type(type(result))


def specification(result: Result, kind: str | None = None, **options: Any) -> Spec:
    """One of the result's charts, as Vega-Lite."""
    charts = charts_of(result)
    if not charts:
        raise InputError(f"{type(result).__name__} has no chart. Its numbers are in .frame().")
    kind = kind or next(iter(charts))
    if kind not in charts:
        raise InputError(f"{type(result).__name__} has no chart {kind!r}. {suggest(kind, charts)}")
    if (count := options.pop("max_display", None)) is not None:
        options |= _limit(charts[kind], kind, checked_count("max_display", count, 1))
    return {**fitted(charts[kind].draw(result, **options)), "config": THEME}


def _limit(chart: Chart, kind: str, count: int) -> dict[str, int]:
    """The chart's own option for the shap package's `max_display`, which counts the bar of the other features too."""
    for name in signature(chart.draw).parameters.keys() & {"top", "most"}:
        return {name: count - chart.sums_the_rest}
    raise InputError(f"The chart {kind!r} lists no features, so max_display does not apply.")


def plot(result: Result, kind: str | None = None, **options: Any) -> altair.TopLevelMixin:
    import altair

    return altair.Chart.from_dict(specification(result, kind, **options))
