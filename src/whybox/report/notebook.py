"""A result as the output of a notebook's cell."""

from html import escape
from typing import Any

from whybox.core.result import Result
from whybox.report.charts import charts_of

MAX_TABLE_ROWS = 60


def bundle(result: Result) -> Any:
    """Its first chart, or else its table, above how it was computed. Altair's renderer decides the chart's form."""
    if charts_of(result):
        shown: Any = result.plot()._repr_mimebundle_()
    else:
        shown = {"text/html": result.frame().to_html(max_rows=MAX_TABLE_ROWS, index=False)}
    data, metadata = shown if isinstance(shown, tuple) else (shown, {})
    data["text/plain"] = repr(result)
    if "text/html" in data:
        caption = " ".join([f"{result.method}; {result.scale}; {result.row_count:,} rows.", *result.notes])
        data["text/html"] += f"<p><small>{escape(caption)}</small></p>"
    return (data, metadata) if metadata else data
