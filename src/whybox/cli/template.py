"""The config that `whybox init` writes."""

import json
from typing import Any

from whybox.config import Config
from whybox.core.metrics import metric_for
from whybox.data.dataset import Column, Schema

# The settings that people reach for next, shown as comments.
EXAMPLES: dict[str, Any] = {
    "drop": ["COLUMN"],
    "id": "COLUMN",
    "weights": "COLUMN",
    "segments": ["COLUMN"],
    "missing": [-999, "unknown"],
    "split": {"held_out": 0.2, "folds": 5, "time": "COLUMN"},
    "expectations": [{"type": "expect_column_values_to_be_between", "column": "COLUMN", "min_value": 0}],
    "explain": {"features": ["COLUMN"]},
    "audit": {"forbidden": ["COLUMN"], "directions": {"OTHER": "up"}},
    "store_rows": False,
}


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
    for key, value in (chosen | {key: EXAMPLES[key] for key in EXAMPLES if key not in chosen}).items():
        mark = "" if key in chosen else "# "
        lines += ["", f"# {Config.model_fields[key].description}", f"{mark}{key}: {_value(value)}"]
    lines += [
        "",
        "# Kinds as inferred: numeric, categorical, ordinal or datetime; id, text and constant are left out.",
        '# For levels with an order, write {kind: ordinal, order: ["low", "high"]}.',
    ]
    columns = []
    for name, column in schema.columns.items():
        own = given.get("columns", {}).get(name, {})
        # A stated kind is strict, and would refuse the stray text that inference reads as missing.
        if own or (name in schema.features and not column.strays):
            settings = own if column.strays else _settings(column) | own
            columns.append(f"  {_value(name)}: {_value(settings)}{_remark(column)}")
        elif name != schema.target:
            columns.append(f"  # {_value(name)}: {_value(_settings(column))}{_remark(column)}")
    heading = "# columns:" if all(line.startswith("  #") for line in columns) else "columns:"
    return "\n".join([*lines, heading, *columns]) + "\n"


def _settings(column: Column) -> dict[str, Any]:
    settings: dict[str, Any] = {"kind": column.kind}
    if column.kind == "ordinal":
        settings["order"] = column.levels
    if column.kind == "datetime" and column.date_format:
        settings["date_format"] = column.date_format
    return settings


def _remark(column: Column) -> str:
    facts = [f"left out: {column.left_out}"] if column.left_out else [f"{column.distinct:,} values"]
    return "  # " + ", ".join(facts + [f"{column.missing:,} missing"] * bool(column.missing))
