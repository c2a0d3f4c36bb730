"""Why one row got its prediction."""

from whybox.explain.adapter import ModelAdapter
from whybox.explain.local import changes, reasons, rows, surrogate


class LocalMethods(ModelAdapter):
    """Why one row got its prediction."""

    explain_row = rows.explain_row
    stacked_force = rows.stacked_force
    what_if = changes.what_if
    swap = changes.swap
    lime = surrogate.lime
    reasons = reasons.reasons
