"""A record in plain sentences, for the report and the Markdown summaries alike."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whybox.core.findings import SEVERITIES, Finding
from whybox.core.metrics import METRICS
from whybox.storage.record import Record

SEVERITY_NAMES = {"error": "failure", "warning": "warning", "note": "note"}
MAIN_FEATURES = 3
COMMON_SHARE = 0.02  # a level rarer than this is no example of a feature's effect


@dataclass(frozen=True)
class Verdict:
    tone: str  # "pass", "fail", "warning" or "neutral"
    title: str
    text: str


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if (value == int(value) and abs(value) < 1e15) or 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:#,.{digits}g}".removesuffix(".")


def percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def quoted(name: object) -> str:
    return f"“{cut(str(name), 60)}”"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: Iterable[str], most: int = 4) -> str:
    items = list(parts)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def tally(findings: Iterable[Finding]) -> str:
    """Such as "1 warning and 3 notes"."""
    counts = Counter(finding.severity for finding in findings)
    return joined(counted(counts[kind], SEVERITY_NAMES[kind]) for kind in SEVERITIES if counts[kind])


def worst(findings: Sequence[Finding], most: int, letters: int) -> list[Finding]:
    """The leading failures and warnings that fit into so many letters; at least one, if there is one."""
    serious = [finding for finding in findings if finding.severity != "note"][:most]
    ends = np.cumsum([len(finding.message) for finding in serious])
    return serious[: max(1, int((ends <= letters).sum()))]


def result(record: Record, key: str) -> Any:
    """The result under a key, whose class the key implies, or None."""
    return record.results.get(key)


def purpose(record: Record) -> str:
    schema = record.schema
    aim = f"Predicts {quoted(schema.target)}"
    if schema.task == "binary" and len(schema.class_names) == 2:
        aim = f"Predicts whether {quoted(schema.target)} is {quoted(schema.class_names[1])}"
    elif schema.task == "multiclass":
        aim += f" ({len(schema.class_names):,} classes)"
    parts = [f"{aim} from {counted(len(schema.features), 'feature')}", counted(record.rows, "row"), record.winner]
    return " · ".join(filter(None, parts))


def key_figures(record: Record) -> dict[str, str]:
    if not record.holdout or record.metric is None or record.metric not in record.holdout:
        return {}
    return {METRICS[record.metric].label: number(record.holdout[record.metric]), "baseline": number(record.baseline)}


def verdict(record: Record) -> Verdict:
    audit = result(record, "audit")
    if audit is not None:
        return _audit_verdict(audit)
    if record.winner is None and any(finding.severity == "error" for finding in record.findings):
        return Verdict("fail", "The data failed validation", "No model was trained. Mend the data, and run again.")
    if record.winner and not record.beats_baseline:
        text = "The model does not clearly beat a guess that ignores every feature. It was not audited."
        return Verdict("warning", "No better than the baseline", text)
    title = "Beats the baseline; not audited" if record.winner else "Not audited"
    return Verdict("neutral", title, "This version was not compared with a champion, the version in use.")


def _audit_verdict(audit: Any) -> Verdict:
    total = len({check.code for check in audit.checks})
    failed = len({check.code for check in audit.checks if check.severity == "error"})
    against = f"against the champion, {audit.champion}" if audit.champion else "for a first champion"
    waived = sum(check.status == "waived" for check in audit.checks)
    waivers = f" The config waives {counted(waived, 'finding')}." if waived else ""
    if audit.verdict == "fail":
        return Verdict("fail", "Audit failed", f"{failed} of {total} checks failed {against}.{waivers}")
    return Verdict("pass", "Audit passed", f"None of {total} checks failed {against}.{waivers}")


def answers(record: Record) -> dict[str, str]:
    """A reviewer's questions, each with its answer, as far as the record has one."""
    found = {"Is it good?": _quality(record), "What drives it?": _reliance(record), "What changed?": _change(record)}
    return {question: " ".join(sentences) for question, sentences in found.items() if sentences}


def scored_rows(record: Record) -> str:
    return f"{record['scores'].rows:,} {'out-of-fold' if record.out_of_fold else 'held-out'} rows"


def _quality(record: Record) -> list[str]:
    scores = result(record, "scores")
    if scores is None:
        return []
    rows = {row.metric: row for row in scores.frame().itertuples()}
    main, where = rows[record.metric], scored_rows(record)
    interval = f"95% interval {number(main.low)} to {number(main.high)}; " if math.isfinite(main.low) else ""
    sentences = [
        f"On {where} its {main.label} is {number(main.value)} "
        f"({interval}{'higher' if main.greater_is_better else 'lower'} is better), "
        f"against {number(record.baseline)} for a baseline that ignores every feature."
        if math.isfinite(main.value)
        else f"The {where} do not define its {main.label}."
    ]
    if not record.beats_baseline:
        sentences.append("That is no clear lead.")
    elif (right := rows.get("accuracy")) and record.metric != "accuracy":
        sentences.append(f"It gets {percent(right.value)} of rows right, the baseline {percent(right.constant)}.")
    elif (miss := rows.get("mae")) and record.metric != "mae":
        sentences.append(f"It is off by {number(miss.value)} on average, the baseline by {number(miss.constant)}.")
    return sentences


def _reliance(record: Record) -> list[str]:
    importance = result(record, "importance")
    if importance is None:
        return []
    if not record.beats_baseline:
        return ["Withheld: what a model relies on says little about the data unless it beats the baseline."]
    table = importance.frame()
    main = table[table["above_noise"]].head(MAIN_FEATURES)
    if main.empty:
        return ["No single feature can be told from noise. Features that overlap can stand in for each other."]
    names, first = [quoted(name) for name in main["feature"]], main.iloc[0]
    if len(names) == 1:
        sentences = [f"Only {names[0]} clearly matters."]
    elif first["rank_high"] == 1:
        sentences = [f"It relies most on {names[0]}, then on {joined(names[1:])}."]
    else:
        sentences = [f"It relies most on {joined(names)}, though first place is too close to call."]
    if effect := effect_of(record, first["feature"]):
        sentences.append(effect)
    if others := partners(record).get(first["feature"]):
        sentences.append(f"{names[0]} shares its credit with {joined(map(quoted, others), 3)}.")
    return sentences


def partners(record: Record) -> dict[str, list[str]]:
    """For each feature in a cluster of correlated ones, the others."""
    clusters = result(record, "correlations").clusters if "correlations" in record.results else ()
    return {name: [other for other in cluster if other != name] for cluster in clusters for name in cluster}


def curve_keys(record: Record, feature: str) -> list[str]:
    """The keys of a feature's curves. The one to trust comes first: ALE where the feature is correlated."""
    return [key for key in record.results if key in (f"pdp/{feature}", f"ale/{feature}")]


def effect_of(record: Record, feature: str) -> str | None:
    """The span of the feature's leading curve; of several classes, for the one that moves most."""
    keys = curve_keys(record, feature)
    if not keys:
        return None
    curve = result(record, keys[0])
    points = curve.axis.points
    usual = (points["share"] >= COMMON_SHARE).to_numpy()
    if not curve.axis.density.empty:
        usual = points["position"].notna().to_numpy()
    if usual.sum() < 2:
        return None
    values, labels = curve.values[usual], points["label"].to_numpy()[usual]
    output = int(np.ptp(values, axis=0).argmax())
    span = float(np.ptp(values[:, output]))
    if span <= 1e-9 * np.abs(values).max():
        return f"On average the prediction does not move with {quoted(feature)}."
    show = str if curve.axis.kind in ("numeric", "datetime") else quoted
    high, low = show(labels[values[:, output].argmax()]), show(labels[values[:, output].argmin()])
    is_chance = curve.scale == "probability"
    what = f"the chance of {quoted(curve.outputs[output])}" if is_chance else "the prediction"
    if keys[0].startswith("ale/"):
        # ALE sums steps that no single row could take, so its span is no amount: a chance's can exceed 100%.
        return f"Among like rows, {quoted(feature)} lowers {what} most at {low}, and raises it most at {high}."
    amount = f"{number(100 * span, 2)} percentage points" if is_chance else number(span)
    return f"On average {quoted(feature)} moves {what} by up to {amount}: lowest at {low}, highest at {high}."


def _change(record: Record) -> list[str]:
    audit = result(record, "audit")
    if audit is None or audit.champion is None:
        return []
    sentences = []
    if scores := audit.evidence.get("score"):
        # Both sets of rows: after a swap of codes, each version wins on its own.
        moves = [
            f"from {number(row.champion, 4)} to {number(row.challenger, 4)} on the {row.name} "
            f"({'better' if row.low > 0 else 'worse' if row.high < 0 else 'within noise'})"
            for row in scores.frame().itertuples()
        ]
        sentences.append(f"From the champion to this version, {scores.scale} goes {joined(moves)}.")
    if blamed := next((check.features for check in audit.checks if check.severity == "error" and check.features), ()):
        sentences.append(f"Look first at {joined(map(quoted, blamed))}.")
    flips = (check for check in audit.checks if check.code == "decisions_flipped")
    return sentences + [check.message for check in flips if check.status == "passed" and check.severity]
