"""What each command prints for people, from the same object that --json prints."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from whybox.cli.progress import printable
from whybox.core.formatting import number, number_column
from whybox.core.summary_types import (
    BacktestSummary,
    DataSummary,
    FindingSummary,
    HistorySummary,
    ImportanceRow,
    InitSummary,
    LeaderboardRow,
    MonitorSummary,
    PromoteSummary,
    Summary,
    VersionSummary,
    WhySummary,
)

STYLES = {"error": "bold red", "warning": "yellow", "note": "dim"}
MAX_SHOWN_FEATURES = 8
MAX_SHOWN_NOTES = 6


def _console() -> Console:
    # Users' text is never markup. A log file has no width, so it gets a generous one.
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, 120) if console.is_terminal else 120
    return console


def _line(text: str, style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def _show(table: Table) -> None:
    console = _console()
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _table(
    title: str, headers: Collection[str], rows: Iterable[Iterable[str]], left: tuple[int, ...] = (0, -1)
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, header in enumerate(headers):
        aligned_left = at in left or at - len(headers) in left
        table.add_column(Text(printable(header)), justify="left" if aligned_left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _line(f"\n{title}", "bold")
    _show(table)


_number = partial(number, digits=4)


def _findings(title: str, findings: list[FindingSummary]) -> None:
    if not findings:
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in findings:
        message = Text.assemble(printable(finding["message"]), (f" [{finding['code']}]", "dim"))
        if finding["severity"] == "error" and finding["remedy"] not in finding["message"]:
            message.append(f"\nRemedy: {printable(finding['remedy'])}")
        grid.add_row(Text(finding["severity"], STYLES[finding["severity"]]), message)
    _line(f"\n{title}", "bold")
    _show(grid)


def _of_severity(answer: DataSummary | MonitorSummary, severity: str) -> list[FindingSummary]:
    return [finding for finding in answer["findings"] if finding["severity"] == severity]


def _leaderboard(answer: Summary) -> None:
    if not (rows := answer["leaderboard"]):
        return
    columns = {
        "model": [row["model"] for row in rows],
        "mean": number_column([row["cv_mean"] for row in rows]),
        "spread": number_column([row["cv_std"] for row in rows], digits=3),
        "training": number_column([row["train_mean"] for row in rows]),
        "seconds": [f"{row['fit_seconds']:.1f}" for row in rows],
        "folds": [str(row["folds"]) for row in rows],
        "": ["winner" if row["model"] == answer["winner"] else _standing(row) for row in rows],
    }
    _table(f"Candidates, by cross-validated {answer['metric']}", columns, zip(*columns.values(), strict=True))


def _standing(row: LeaderboardRow) -> str:
    return ", ".join(["dropped"] * row["dropped"] + ["within noise"] * row["within_noise"])


def _importance(answer: Summary) -> None:
    if not answer["importance"]:
        return
    if not answer["beats_baseline"]:
        _line("\nMain features are withheld, because the model does not beat the baseline.")
        return
    rows = answer["importance"][:MAX_SHOWN_FEATURES]
    columns = {
        "feature": [row["feature"] for row in rows],
        "mean |SHAP|": number_column([row["shap"] for row in rows]),
        "permutation": number_column([row["permutation"] for row in rows]),
        "rank": [_rank(row) for row in rows],
    }
    _table("Main features", columns, zip(*columns.values(), strict=True), left=(0,))


def _rank(row: ImportanceRow) -> str:
    if (row["low"] or 0) <= 0:
        return "unclear"  # it ties with every column of noise
    low, high = row["rank_low"], row["rank_high"]
    return str(low) if low == high else f"{low} to {high}"


def show_run(answer: Summary) -> None:
    if "verdict" in answer:
        passed = answer["verdict"] == "pass"
        _line("\nAudit passed" if passed else "\nAUDIT FAILED", "bold green" if passed else "bold red")
    _findings("Failures", _of_severity(answer, "error"))
    if waivers := answer.get("waivers"):
        again = f"`whybox audit ... --model {answer['model_uri']}`" if answer["version"] else "the command"
        _line(f"\nIf this change is meant, add these under `audit.waivers`, each with a reason, and run {again}:")
        for waiver in waivers:
            _line(f"  - {json.dumps(waiver, ensure_ascii=False)}")
    _leaderboard(answer)
    _importance(answer)
    notes = _of_severity(answer, "note")
    _findings("Findings", _of_severity(answer, "warning") + notes[:MAX_SHOWN_NOTES])
    if len(notes) > MAX_SHOWN_NOTES:
        _line(f"and {len(notes) - MAX_SHOWN_NOTES} more notes, in the report", "dim")
    _line("")
    if (score := answer["holdout"].get(str(answer["metric"]))) is not None:
        rows = "out-of-fold" if answer["out_of_fold"] else "held-out"
        later = "" if (forward := answer.get("forward_score")) is None else f"{_number(forward)} on later rows, and "
        _line(
            f"{answer['winner']} scores {answer['metric']} {later}{_number(score)} on {rows} rows; "
            f"the baseline {_number(answer['baseline'])}.",
            "bold",
        )
    if answer["refitted"] and not answer["out_of_fold"]:
        _line("That is the score of its twin. The registered model was then refitted on all rows.")
    if (threshold := answer["threshold"]) is not None:
        cost = f", at a cost of {_number(answer['holdout']['cost'])} per row" if "cost" in answer["holdout"] else ""
        _line(f"It predicts {answer['classes'][1]} from a probability of {threshold:.3g} up{cost}.")
    if answer["model_uri"]:
        standing = {True: " is now @champion", False: "; @champion has not moved", None: ""}[answer.get("promoted")]
        _line(f"Model   {answer['model_uri']}{standing}")
    elif answer["run_id"]:
        _line("No version was registered.")
    if answer["report"]:
        _line(f"Report  {answer['report']}")
    if answer["run_id"] and not str(answer["report"]).startswith("http"):
        _line("Browse  whybox ui")


show_demo = show_audit = show_compare = show_explain = show_run


def show_check(answer: DataSummary) -> None:
    def use(name: str) -> str:
        return "target" if name == answer["target"] else "" if name in answer["features"] else "left out"

    rows = [[name, column["kind"], f"{column['missing']:,}", use(name)] for name, column in answer["columns"].items()]
    _table("Columns", ["column", "kind", "missing", ""], rows, left=(0, 1, -1))
    _findings("Findings", answer["findings"])
    kinds = Counter(answer["columns"][name]["kind"] for name in answer["features"])
    features = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()) or "none"
    _line(f"\n{answer['rows']:,} rows; a {answer['task']} task; features: {features}.")
    failed = bool(_of_severity(answer, "error"))
    _line(
        "The data failed validation." if failed else "The data passed validation.",
        "bold red" if failed else "bold green",
    )


def show_backtest(answer: BacktestSummary) -> None:
    failed = [period for period in answer["periods"] if period["verdict"] == "fail"]
    if failed:
        _table("Periods that would have failed", ["period", "why"], [[one["period"], one["message"]] for one in failed])
    missed: dict[str, list[str]] = {}
    for one in answer["faults"]:
        share = f" ({one['caught']} of {one['tried']} caught)" * bool(one["caught"])
        missed.setdefault(one["column"] or "(rows)", []).extend([one["fault"] + share] * (one["caught"] < one["tried"]))
    if missed:
        rows = [[column, "; ".join(faults) or "none"] for column, faults in missed.items()]
        _table("Faults that were put into the latest periods", ["column", "faults that were missed"], rows)
    tried, caught = (sum(one[key] for one in answer["faults"]) for key in ("tried", "caught"))
    _line(
        f"\n{len(failed)} of {len(answer['periods'])} past periods fail. {caught} of {tried} faults are caught.", "bold"
    )
    _line(" ".join(answer["notes"]), "dim")
    _line(f"Chart  {answer['chart']}")


def show_init(answer: InitSummary) -> None:
    _line(f"Wrote {answer['config']}. Look it over, then: whybox run {answer['config']}")


def show_why(answer: WhySummary) -> None:
    _findings("Findings", answer["findings"])
    _line(f"Wrote the reasons of {answer['rows']:,} rows to {answer['out']}. Sizes are in {answer['scale']}.")


def show_monitor(answer: MonitorSummary) -> None:
    rows = f"{answer['rows']:,} rows" + (f" of {answer['period']}" if answer["period"] else "")
    if answer["verdict"] == "pass":
        _line(f"\nThe {rows} look sound", "bold green")
    else:
        _line(f"\nMONITOR FAILED on the {rows}", "bold red")
    _findings("Failures", _of_severity(answer, "error"))
    if shift := answer["shift"]:
        parts = shift["parts"][:MAX_SHOWN_FEATURES]
        sizes = number_column([part["part"] for part in parts], digits=3)
        scale = shift["scale"] + (f" of {shift['output']}" if shift["output"] != shift["scale"] else "")
        _table(
            f"The mean prediction went from {_number(shift['before'])} to {_number(shift['after'])}, in {scale}",
            ["feature", "part", "held-out rows -> these"],
            [
                [part["feature"], size, part["change"].replace("→", "->")]
                for part, size in zip(parts, sizes, strict=True)
            ],
        )
    _findings("Findings", _of_severity(answer, "warning") + _of_severity(answer, "note")[:MAX_SHOWN_NOTES])
    metric = answer["metric"]
    _line(f"\nHeld-out   {metric} {_number(answer['holdout'][metric])}")
    for kind, scores in (("Estimated", answer["estimated"]), ("Real", answer["real"])):
        for name, score in scores.items():
            interval = f"95% interval {_number(score['low'])} to {_number(score['high'])}"
            labelled = f", on {answer['labelled_rows']:,} rows with a label" * (kind == "Real")
            _line(f"{kind:<11}{name} {_number(score['value'])} ({interval}){labelled}", "bold")
    for note in answer["notes"]:
        _line(note, "dim")
    _line(f"Report  {answer['report']}")


def show_promote(answer: PromoteSummary) -> None:
    before = f" It was version {answer['replaced']}." if answer["replaced"] else ""
    _line(f"{answer['name']}@champion is now version {answer['version']}.{before}")


def _score(version: VersionSummary) -> str:
    if version["metric"]:
        return f"{version['metric']} {_number(version['score'])}"
    return "summary unreadable" if version["problem"] else "not explained"


def show_history(answer: HistorySummary) -> None:
    rows = [
        [
            f"{entry['version']}{' @champion' if entry['champion'] else ''}",
            entry["created"][:16].replace("T", " "),
            entry["winner"] or "-",
            _score(entry),
            entry["verdict"] or "-",
            ", ".join(f"{feature} {share:.0%}" for feature, share in list(entry["reliance"].items())[:3]),
        ]
        for entry in answer["versions"]
    ]
    _table(
        answer["name"],
        ["version", "created (UTC)", "model", "score", "verdict", "largest SHAP shares"],
        rows,
        left=tuple(range(6)),
    )
    for entry in answer["versions"]:
        if entry["problem"]:
            _line(entry["problem"], STYLES["warning"])
    moves = sorted(
        (note["at"], entry["version"], note["by"], note["reason"])
        for entry in answer["versions"]
        for note in entry["promotions"]
    )
    if moves:
        rows = [[at[:16].replace("T", " "), str(version), by, reason] for at, version, by, reason in moves]
        _table("Promotions", ["when (UTC)", "version", "by", "why"], rows, left=tuple(range(4)))
    if answer["chart"]:
        _line(f"\nChart  {answer['chart']}")


def show_ui(answer: dict[str, str | None]) -> None:
    if answer["url"]:
        _line(f"The store {answer['tracking_uri']} is being served.")
        _line(f"Its models are at {answer['registry']}")
    else:
        _line("The MLflow UI has stopped.")


def show_schedule(answer: dict[str, str]) -> None:
    _line(f"The schedule of {answer['name']!r} is no longer served.")
