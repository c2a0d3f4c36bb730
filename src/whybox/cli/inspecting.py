"""The commands that only read the data."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from whybox.cli.options import config_from
from whybox.cli.template import commented_config
from whybox.core.errors import InputError, Rejected
from whybox.data.ingest import ingest
from whybox.data.splitting import split
from whybox.data.validation import validate
from whybox.storage.summary import data_summary


def check(arguments: Namespace) -> dict[str, Any]:
    config = config_from(arguments)
    dataset = ingest(config)
    config.check_against(dataset.schema)
    validation = validate(dataset, config)
    findings = [*dataset.findings, *validation.findings]
    if validation.passed:
        findings += split(dataset, config).findings
    summary = data_summary(dataset.schema, len(dataset), dict.fromkeys(findings)) | {"fingerprint": dataset.fingerprint}
    if rejection := Rejected.of(summary):
        raise rejection
    return summary


def init(arguments: Namespace) -> dict[str, Any]:
    out = Path(arguments.out)
    if out.is_dir():
        out /= "whybox.yaml"
    if out.exists() and not arguments.force:
        raise InputError(f"{str(out)!r} exists. Name another file with --out, or replace it with --force.")
    config = config_from(arguments)
    dataset = ingest(config)
    if isinstance(config.data, str) and "://" not in config.data and not Path(config.data).is_absolute():
        config = config.model_copy(update={"data": os.path.relpath(config.data, out.parent)})
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(commented_config(config, dataset.schema), "utf-8")
    return data_summary(dataset.schema, len(dataset), dataset.findings) | {"config": str(out)}
