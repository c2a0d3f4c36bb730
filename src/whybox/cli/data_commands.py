"""The commands that only read the data: `check`, `backtest`, and `init` with the config that it writes."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from whybox.cli.options import config_from
from whybox.config import Config
from whybox.core.errors import InputError
from whybox.core.metrics import metric_for
from whybox.core.summary_types import BacktestSummary, DataSummary, InitSummary
from whybox.data.dataset import Column, Schema
from whybox.data.ingest import ingest
from whybox.data.splitting import split
from whybox.data.validation import validate
from whybox.pipeline.scan_jobs import on_threads
from whybox.storage.summary import data_summary
from whybox.system.folders import home

# The settings that people reach for next, shown as comments.
EXAMPLE_SETTINGS: dict[str, Any] = {
    "drop": ["COLUMN"],
    "id": "COLUMN",
    "time": "COLUMN",
    "window": "12 months",
    "weights": "COLUMN",
    "segments": ["COLUMN"],
    "derive": {"NEW_COLUMN": "COLUMN / OTHER"},
    "calibrate": True,
    "decision": {"costs": {"false_positive": 1, "false_negative": 4}},
    "reasons": {"COLUMN": {"code": "R1", "text": "What to tell a person"}},
    "missing": [-999, "unknown"],
    "split": {"held_out": 0.2, "folds": 5, "time": "COLUMN"},
    "expectations": [{"type": "expect_column_values_to_be_between", "column": "COLUMN", "min_value": 0}],
    "explain": {"features": ["COLUMN"]},
    "audit": {"forbidden": ["COLUMN"], "directions": {"OTHER": "up"}},
    "store_rows": False,
}


def check(arguments: Namespace) -> DataSummary:
    config = config_from(arguments)
    dataset = ingest(config, spread=on_threads)
    config.check_against(dataset.schema)
    validation = validate(dataset, config)
    findings = [*dataset.findings, *validation.findings]
    if validation.passed:
        findings += split(dataset, config).findings
    return data_summary(dataset.schema, dataset.all_rows, dict.fromkeys(findings), dataset.fingerprint)


def backtest(arguments: Namespace) -> BacktestSummary:
    from whybox.pipeline import backtesting

    return backtesting.backtest(config_from(arguments), Path(arguments.out or home("backtest")), arguments.every)


def init(arguments: Namespace) -> InitSummary:
    out = Path(arguments.out)
    if out.is_dir():
        out /= "whybox.yaml"
    if out.exists() and not arguments.force:
        raise InputError(f"{str(out)!r} exists. Name another file with --out, or replace it with --force.")
    config = config_from(arguments)
    dataset = ingest(config, spread=on_threads)
    if isinstance(config.data, str) and "://" not in config.data and not Path(config.data).is_absolute():
        config = config.model_copy(update={"data": os.path.relpath(config.data, out.parent)})
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(commented_config(config, dataset.schema), "utf-8")
    return {**data_summary(dataset.schema, dataset.all_rows, dataset.findings, dataset.fingerprint), "config": str(out)}


def _value(value: Any) -> str:
    """JSON is YAML, and its quotes keep any name a name."""
    return json.dumps(value, ensure_ascii=False)


def commented_config(config: Config, schema: Schema) -> str:
    given = config.model_dump(mode="json", exclude_defaults=True)
    if isinstance(config.data, str):
        given["data"] = config.data  # the dump hides a URL's query, and this file must be able to read it
    chosen = {
        "format_version": config.format_version,
        "name": config.model_name,
        "data": given["data"],
        "target": schema.target,
        "task": schema.task,
        **({"positive_class": schema.class_names[1]} if schema.task == "binary" else {}),
        "metric": metric_for(schema.task, config.metric).name,
        "models": [model.name for model in config.models],
    }
    chosen |= {key: value for key, value in given.items() if key not in ("columns", "target")}
    lines = ["# Written by `whybox init`. Paths are relative to this file. docs/configuration.md has every setting."]
    for key, value in (chosen | {key: EXAMPLE_SETTINGS[key] for key in EXAMPLE_SETTINGS if key not in chosen}).items():
        mark = "" if key in chosen else "# "
        lines += ["", f"# {Config.model_fields[key].description}", f"{mark}{key}: {_value(value)}"]
    lines += [
        "",
        "# Kinds as inferred: numeric, categorical, ordinal or datetime; id, text and constant are left out.",
        '# For levels with an order, write {kind: ordinal, order: ["low", "high"]}.',
    ]
    columns = []
    for name, column in schema.columns.items():
        if name in config.derive:
            continue
        own = given.get("columns", {}).get(name, {})
        # A stated kind is strict, and would refuse the stray text that inference reads as missing.
        if own or (name in schema.features and not column.strays):
            settings = own if column.strays else _settings(column) | own
            columns.append(f"  {_value(name)}: {_value(settings)}{_comment(column)}")
        elif name != schema.target:
            columns.append(f"  # {_value(name)}: {_value(_settings(column))}{_comment(column)}")
    heading = "# columns:" if all(line.startswith("  #") for line in columns) else "columns:"
    return "\n".join([*lines, heading, *columns]) + "\n"


def _settings(column: Column) -> dict[str, Any]:
    settings: dict[str, Any] = {"kind": column.kind}
    if column.kind == "ordinal":
        settings["order"] = column.levels
    if column.kind == "datetime" and column.date_format:
        settings["date_format"] = column.date_format
    return settings


def _comment(column: Column) -> str:
    facts = [f"left out: {column.left_out}"] if column.left_out else [f"{column.distinct:,} values"]
    return "  # " + ", ".join(facts + [f"{column.missing:,} missing"] * bool(column.missing))
