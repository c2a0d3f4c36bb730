"""The commands and their options. It imports nothing heavy, so that --help answers at once."""

import argparse
from typing import Any, NoReturn

import whybox
from whybox.core.errors import InputError

EPILOG = """exit status:
  0  done, or passed
  1  the data failed validation, or the audit or the monitor failed
  2  bad input, config or usage
  3  a server, the disk or whybox itself failed

State lives in WHYBOX_HOME (default ./.whybox).
MLFLOW_TRACKING_URI and PREFECT_API_URL switch to real servers."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


OPTIONS: dict[str, dict[str, Any]] = {
    "source": {"metavar": "DATA|CONFIG.yaml", "help": "a data file, folder, glob or URL; or a config"},
    "model": {"metavar": "MODEL_URI", "help": "such as models:/NAME/3, models:/NAME@champion or a folder"},
    "name": {"metavar": "NAME", "help": "the registered model"},
    "--target": {"metavar": "COL", "help": "the column to predict"},
    "--task": {"choices": ["binary", "multiclass", "regression"], "help": "default: inferred from the target"},
    "--drop": {"type": _names, "metavar": "A,B", "help": "columns to leave out"},
    "--time": {"metavar": "COL", "help": "the column that tells when a row is from, or none (default: inferred)"},
    "--window": {"metavar": "SPAN", "help": 'use only the latest rows, such as "12 months", or 6 for six periods'},
    "--name": {"help": "the registered model's name (default: made from the target's)"},
    "--models": {
        "type": _names,
        "metavar": "A,B",
        "help": "of linear, tree, random_forest, lightgbm, xgboost, catboost (default: all)",
    },
    "--seed": {"type": int, "help": "default: 0"},
    "--dask": {"metavar": "ADDRESS", "help": "work on this Dask scheduler, or on a `local` cluster"},
    "--out": {"metavar": "DIR", "help": "also write the artifacts here, with report.html and summary.json"},
    "--promote": {"action": "store_true", "help": "move @champion to the new version if it passes"},
    "--first-champion": {"action": "store_true", "help": "if there is no @champion yet, let a passing version be it"},
    "--reference-rows": {"metavar": "FILE", "help": "rows for a version that was stored without any"},
    "--trained-on": {"metavar": "FILE", "help": "the rows that a model from elsewhere learnt from; no score uses them"},
    "--junit": {"metavar": "FILE", "help": "write the checks as JUnit XML"},
    "--markdown": {"metavar": "FILE", "help": "write a summary for a pull request"},
}
DATA = ["source", "--target", "--task", "--drop", "--time"]
TRAINING = [*DATA, "--window", "--name", "--models", "--seed", "--dask", "--out"]
VERDICT = ["--reference-rows", "--junit", "--markdown"]


def build_parser() -> Parser:
    parser = Parser(
        prog="whybox", description=whybox.__doc__, epilog=EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"whybox {whybox.__version__}")
    parser.add_argument("--debug", action="store_true", help="show tracebacks and the libraries' logs")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, purpose: str, *options: str | tuple[str, dict[str, Any]]) -> None:
        sub = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        for option in options:
            flag, settings = (option, OPTIONS[option]) if isinstance(option, str) else option
            sub.add_argument(flag, **settings)
        sub.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        sub.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks and logs")

    command("demo", "run the whole pipeline on data that scikit-learn ships", "--name", "--models", "--out")
    command("run", "validate, compare candidates, explain the winner and register it", *TRAINING)
    command("check", "read and validate only; starts no server and stores nothing", *DATA)
    command(
        "init",
        "write a commented config with what was inferred",
        *DATA,
        "--name",
        ("--out", {"metavar": "FILE", "default": "whybox.yaml", "help": "default: whybox.yaml"}),
        ("--force", {"action": "store_true", "help": "replace the file if it exists"}),
    )
    command(
        "audit",
        "run, then judge the new version against @champion",
        *TRAINING,
        "--promote",
        "--first-champion",
        ("--model", {"metavar": "URI", "help": "judge this registered version, and train nothing"}),
        "--trained-on",
        *VERDICT,
    )
    command(
        "backtest",
        "replay the audit over the table's own past, with and without faults",
        *DATA,
        ("--every", {"type": _count, "metavar": "N", "help": "periods from one retrain to the next (default: 1)"}),
        ("--out", {"metavar": "DIR", "help": "for backtest.svg and backtest.json (default: in WHYBOX_HOME)"}),
    )
    command(
        "promote",
        "set @champion, also to roll back",
        "name",
        ("version", {"metavar": "VERSION", "help": "its number"}),
        ("--reason", {"help": "why; required over a failed audit"}),
    )
    command("explain", "explain a model that was trained elsewhere", "model", *DATA, "--trained-on", "--dask", "--out")
    command(
        "compare",
        "judge the second model against the first, without training",
        ("champion", {"metavar": "URI", "help": "the model to judge against"}),
        ("challenger", {"metavar": "URI", "help": "the model to judge"}),
        *DATA,
        "--out",
        *VERDICT,
    )
    command(
        "why",
        "write each row's prediction and main reasons",
        "model",
        ("rows", {"metavar": "ROWS", "help": "the rows to explain; they need no target"}),
        (
            "--out",
            {
                "metavar": "PATH",
                "required": True,
                "help": "a .csv, .tsv, .jsonl or .parquet file, or a folder or its URL",
            },
        ),
        ("--top", {"type": int, "default": 3, "help": "reasons for, and against, per row (default: 3)"}),
        ("--counterfactual", {"action": "store_true", "help": "add the smallest change that alters each decision"}),
        ("--to", {"metavar": "GOAL", "help": "the class that it must reach, or a range of amounts such as 200.."}),
        ("--fixed", {"type": _names, "default": [], "metavar": "A,B", "help": "columns that it must not change"}),
        ("--config", {"metavar": "CONFIG.yaml", "help": "take `read`, `reference_rows` and `dask` from here"}),
        "--reference-rows",
        "--dask",
    )
    command(
        "monitor",
        "judge new rows that have no labels yet, and estimate the score on them",
        "model",
        ("rows", {"metavar": "ROWS", "nargs": "?", "help": "they need no target (default: the config's `data`)"}),
        ("--config", {"metavar": "CONFIG.yaml", "help": "take `read`, `audit`, `reference_rows` and `dask` from here"}),
        "--reference-rows",
        "--dask",
        ("--out", {"metavar": "DIR", "help": "also write monitor.html and monitor.json here"}),
    )
    command(
        "history",
        "show score, verdict and main features, version by version",
        "name",
        ("--out", {"metavar": "FILE", "help": "the chart, as .svg, .png or .html (default: in WHYBOX_HOME)"}),
    )
    command(
        "schedule",
        "serve the audit, or the monitor, as a Prefect deployment",
        ("source", {"metavar": "CONFIG.yaml", "help": "read anew by each run"}),
        ("--cron", {"required": True, "help": 'when, such as "0 6 * * 1"'}),
        ("--timezone", {"default": "UTC", "help": "such as Europe/Berlin (default: UTC)"}),
        "--promote",
        "--first-champion",
        (
            "--monitor",
            {
                "metavar": "ROWS",
                "nargs": "?",
                "const": "",
                "help": "monitor @champion on these rows, or on the config's `data`, in place of the audit",
            },
        ),
        ("--now", {"action": "store_true", "help": "also start one run at once"}),
        ("--port", {"type": int, "default": 0, "help": "of the local Prefect server (default: any free one)"}),
    )
    command(
        "ui",
        "serve the MLflow UI for this store on loopback, and open its models",
        ("--port", {"type": int, "help": "default: the same as last time, at first 5000; if that is taken, any"}),
        ("--no-browser", {"action": "store_true", "help": "only print the address"}),
    )
    return parser
