"""Why one row got its prediction."""

from whybox.explain.local import changes, rows, surrogate, wording
from whybox.explain.subject import Subject


class LocalMethods(Subject):
    """Why one row got its prediction."""

    explain_row = rows.explain_row
    stacked_force = rows.stacked_force
    what_if = changes.what_if
    swap = changes.swap
    lime = surrogate.lime
    reasons = wording.reasons
