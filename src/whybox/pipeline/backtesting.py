"""`whybox backtest`: what the audit would have said of the table's own past. It stores no version."""

import logging
from pathlib import Path

import numpy as np

from whybox.audit.backtest import backtest as replay
from whybox.audit.effects import effects_of, grid_of, probe_size, shares_of, units_of
from whybox.audit.reference import SCREENED_ROWS, spaced
from whybox.config import Config
from whybox.core.summary_types import BacktestSummary
from whybox.data.dataset import Dataset
from whybox.explain.adapter import ModelAdapter
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings
from whybox.pipeline import preparing
from whybox.storage.summary import data_summary, plain, to_json
from whybox.trees import threads

log = logging.getLogger("whybox")


def backtest(config: Config, out: Path, every: int | None = None) -> BacktestSummary:
    """Writes backtest.svg and backtest.json into `out`."""
    # The audits that it stands for would each have inherited the periods before their window.
    data = preparing.ingest(config.model_copy(update={"window": None})).dataset
    log.info("Replaying the audit, period by period")
    result = replay(data, _shares(data, config.seed), config.audit, every, config.seed)
    out.mkdir(parents=True, exist_ok=True)
    result.plot().save(out / "backtest.svg")
    summary: BacktestSummary = {
        **data_summary(data.schema, data.all_rows, data.findings, data.fingerprint),
        "periods": plain(result.periods.to_dict("records")),
        "faults": plain(result.faults.to_dict("records")),
        "notes": list(result.notes),
        "chart": str(out / "backtest.svg"),
    }
    (out / "backtest.json").write_text(to_json(summary), "utf-8")
    return summary


def _shares(data: Dataset, seed: int) -> dict[str, float]:
    """How much one quick model relies on each feature, which decides where a fault matters."""
    sample = spaced(data, SCREENED_ROWS)
    candidate = candidates_from([ModelSettings(name="lightgbm", params={"n_estimators": 80})], data.schema.task, seed)[
        -1
    ]
    adapter = ModelAdapter.of(fit_model(candidate, sample, threads.count()), rows=sample.X)
    units = units_of(data.schema.features, ())
    points, rows = probe_size(adapter, len(units))
    grids = {unit: grid_of(sample.X, unit, points) for unit in units}
    effects = effects_of(adapter, sample.X, grids, np.arange(min(rows, len(sample))))
    return shares_of({unit: effect.size for unit, effect in effects.items()})
