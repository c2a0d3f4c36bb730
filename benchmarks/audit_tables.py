"""The audit study's tables, as Markdown."""

from collections.abc import Iterable

import pandas as pd
from audit_cases import FAULTS, HARMLESS, SOURCES
from scipy.stats import binomtest

from whybox.audit.rules import Stage, all_rules

DATA_CODES = {code for code, rule in all_rules().items() if rule.stage <= Stage.DATA}
GATES = {"failed": "Audit", "without_data": "Data checks off", "score_only": "Score only", "rank_rule": "Rank rule"}


def rate(hits: pd.Series, interval: bool = False) -> str:
    if not len(hits):
        return ""
    text = f"{hits.sum()}/{len(hits)} = {hits.mean():.{int(interval)}%}"
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{text} ({low:.0%} to {high:.0%})" if interval else text


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    header = list(header)
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    errors = trials["checks"].map(lambda checks: [check for check in checks if check.severity == "error"])
    seen = trials["checks"].map(lambda checks: [check for check in checks if check.severity == "error" or check.cause])
    return trials.assign(
        failed=errors.map(bool),
        without_data=seen.map(lambda found: any(check.code not in DATA_CODES for check in found)),
        score_only=seen.map(lambda found: any(c.code == "score_dropped" and c.status != "unchecked" for c in found)),
        rank_rule=trials["ndcg"] < 0.9,
        named=[
            bool(found and found[0].features and found[0].features[0] in cluster)
            for found, cluster in zip(errors, trials["cluster"], strict=True)
        ],
        incomplete=errors.map(lambda found: any(check.status in ("crashed", "unchecked") for check in found)),
        harmless=trials["case"].isin(HARMLESS),
        large=trials["rows"] >= 5000,
        tuning=trials["data"].map(lambda name: SOURCES[name].tuning),
    )


def print_tables(trials: pd.DataFrame) -> None:
    trials = scored(trials)
    audits = trials[trials["mode"] == "audit"]
    harmless, broken = audits[audits["harmless"]], audits[~audits["harmless"]]

    def named(part: pd.DataFrame) -> str:
        return rate(part.loc[part["column"].notna(), "named"])

    def summary(label: str, part: pd.DataFrame) -> list[str]:
        bad = part[~part["harmless"]]
        large, small = bad[bad["large"]], bad[~bad["large"]]
        false_alarms = rate(part.loc[part["harmless"], "failed"], interval=True)
        return [label, false_alarms, rate(large["failed"], interval=True), named(large), rate(small["failed"])]

    groups = [(f"{name}{'*' * SOURCES[name].tuning}", part) for name, part in audits.groupby("data", sort=False)]
    groups += [("**Limits set on these (*)**", audits[audits["tuning"]])]
    groups += [("**The others**", audits[~audits["tuning"]]), ("**All**", audits)]
    header = ["Harmless: failed", "Broken, 5,000 rows or more: failed", "Column named first", "Broken, smaller: failed"]
    table("By data set", ["Data", *header], (summary(*group) for group in groups))

    def gates(part: pd.DataFrame) -> list[str]:
        return [rate(part[gate]) for gate in GATES]

    def cases(part: pd.DataFrame, names: Iterable[str]) -> list[tuple[str, pd.DataFrame]]:
        return [*((name, part[part["case"] == name]) for name in names), ("**All**", part)]

    table(
        "Broken retrains that fail",
        ["Fault", *GATES.values(), "Column named first", "Audit, under 5,000 rows"],
        (
            [name, *gates(part[part["large"]]), named(part[part["large"]]), rate(part.loc[~part["large"], "failed"])]
            for name, part in cases(broken, FAULTS)
        ),
    )
    rows = ([name, *gates(part)] for name, part in cases(harmless, HARMLESS))
    table("Harmless retrains that fail", ["Retrain", *GATES.values()], rows)
    table(
        "Without training",
        ["Mode", "Harmless: failed", "Broken: failed", "Broken, data checks off"],
        (
            [str(mode), rate(part.loc[good, "failed"]), *(rate(part.loc[~good, gate]) for gate in list(GATES)[:2])]
            for mode, part in trials[trials["mode"] != "audit"].groupby("mode")
            for good in [part["harmless"]]
        ),
    )
    print(f"\nIn {trials['incomplete'].sum()} of {len(trials)} verdicts a check crashed or lacked its inputs.")
