"""Which alarms a retrain is itself the cure for.

Populations move in steps as well as gradually: a pollster joins, a cohort ages. The rows are then still right, and a
model that learns from them is better than one that has not. A model that is only served has no such cure, so the
monitor does not use this.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whybox.audit.alarms import Reading

MAX_EXCESS = 2.0  # times as far as the band allows
MAX_MISSING = 0.15
LOST = 0.2  # of a level's usual share: with less left, its rows or its code have gone


def with_drift_marked(readings: Sequence[Reading]) -> list[Reading]:
    """A feature has drifted if all of its alarms are mild changes in the mix of its values."""
    faulty = {one.column for one in readings if one.is_alarm and not _is_mild(one)}
    return [replace(one, is_drift=True) if one.is_alarm and one.column not in faulty else one for one in readings]


def _is_mild(alarm: Reading) -> bool:
    if alarm.is_target or alarm.batch.past.calendar is None:  # a fresh sample of one population does not drift
        return False
    judged = alarm.judged
    value, usual = judged.series.natural(np.array([judged.value, judged.usual]))
    if alarm.kind == "missing":
        return bool(value < MAX_MISSING)
    if alarm.kind == "level" and (value < LOST * usual or 1 - value < LOST * (1 - usual)):
        return False
    return alarm.kind in ("mean", "level", "novel") and judged.excess < MAX_EXCESS
