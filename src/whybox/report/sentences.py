"""A record in plain sentences, for the report and the Markdown summaries alike."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from whybox.audit.results import Audit
from whybox.core.findings import SEVERITIES, Finding
from whybox.core.formatting import counted, joined, number, percent
from whybox.core.metrics import METRICS
from whybox.core.result import Result
from whybox.explain.correlation import Correlations
from whybox.explain.effects.ale import LocalEffects
from whybox.explain.effects.joint import JointEffect
from whybox.explain.grids import EffectCurve
from whybox.explain.importance.overview import Importance
from whybox.explain.importance.permutation import PermutationImportance
from whybox.explain.scores import Scores
from whybox.storage.record import Record

SEVERITY_NAMES = {"error": "failure", "warning": "warning", "note": "note"}
MAIN_FEATURES = 3
COMMON_SHARE = 0.02  # a level rarer than this is no example of a feature's effect
MIN_TAIL_ROWS = 10  # nor is a value that fewer rows reach
CURVES = ("joint", "ale", "pdp")
_ROUNDING = 1e-9  # of a prediction


@dataclass(frozen=True)
class Verdict:
    tone: Literal["pass", "fail", "warning", "neutral"]
    title: str
    text: str


def quoted(name: object) -> str:
    """A long name keeps both its ends, since names often differ only at one."""
    text = str(name)
    return f"“{text}”" if len(text) <= 60 else f"“{text[:39]}…{text[-20:]}”"


def tally(findings: Iterable[Finding]) -> str:
    """Such as "1 warning and 3 notes"."""
    counts = Counter(finding.severity for finding in findings)
    return joined(counted(counts[kind], SEVERITY_NAMES[kind]) for kind in SEVERITIES if counts[kind])


def remedy(finding: Finding) -> str:
    """What to do about a failure or a warning. A note asks for nothing."""
    return f"Remedy: {finding.remedy}" if finding.remedy and finding.severity != "note" else ""


def advice(finding: Finding) -> str:
    """As `remedy`, and for a note what one could do, unless that is nothing or the note says it."""
    if finding.severity != "note":
        return remedy(finding)
    is_idle = finding.remedy.startswith("None") or finding.remedy in finding.message
    return "" if is_idle else f"Remedy: {finding.remedy}"


def worst(findings: Sequence[Finding], max_count: int, max_length: int) -> list[Finding]:
    """The leading failures and warnings that fit into so many characters; at least one, if there is one."""
    serious = [finding for finding in findings if finding.severity != "note"][:max_count]
    ends = np.cumsum([len(finding.message) + len(remedy(finding)) for finding in serious])
    return serious[: max(1, int((ends <= max_length).sum()))]


def result_of[Kind: Result](record: Record, key: str, kind: type[Kind]) -> Kind | None:
    """The result under a key, or None if the run has none."""
    found = record.results.get(key)
    if found is not None and not isinstance(found, kind):
        raise TypeError(f"the result {key!r} is a {type(found).__name__}, not a {kind.__name__}")
    return found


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
    label, score = METRICS[record.metric].label, number(record.holdout[record.metric])
    if record.forward_score is not None:
        return {f"{label} on later rows": number(record.forward_score), "on a random split": score}
    return {label: score, "baseline": number(record.baseline)}


def verdict(record: Record) -> Verdict:
    audit = result_of(record, "audit", Audit)
    if audit is not None:
        return _audit_verdict(audit)
    if record.winner is None and any(finding.severity == "error" for finding in record.findings):
        return Verdict("fail", "The data failed validation", "No model was trained. Correct the data, and run again.")
    if record.winner and not record.beats_baseline:
        text = "The model does not clearly beat a guess that ignores every feature. It was not audited."
        return Verdict("warning", "No better than the baseline", text)
    title = "Beats the baseline; not audited" if record.winner else "Not audited"
    return Verdict("neutral", title, "This version was not compared with a champion, the version in use.")


def _audit_verdict(audit: Audit) -> Verdict:
    total = len({check.code for check in audit.checks if check.status != "skipped"})
    failures = [check.code for check in audit.checks if check.severity == "error"]
    failed = len(set(failures))
    against = f"against the champion, {audit.champion}" if audit.champion else "for a first champion"
    waived = sum(check.status == "waived" for check in audit.checks)
    waivers = f" The config waives {counted(waived, 'finding')}." if waived else ""
    if audit.verdict == "fail":
        in_all = f", with {len(failures)} failures in all" if len(failures) > failed else ""
        return Verdict("fail", "Audit failed", f"{failed} of {total} checks failed {against}{in_all}.{waivers}")
    outcome = "The one check held" if total == 1 else f"None of {total} checks failed"
    return Verdict("pass", "Audit passed", f"{outcome} {against}.{waivers}")


def answers(record: Record) -> dict[str, str]:
    """A reviewer's questions, each with its answer, as far as the record has one."""
    found = {"Is it good?": _quality(record), "What drives it?": _importance(record), "What changed?": _change(record)}
    return {question: " ".join(sentences) for question, sentences in found.items() if sentences}


def scored_rows(record: Record) -> str:
    return f"{record['scores'].rows:,} {'out-of-fold' if record.out_of_fold else 'held-out'} rows"


def is_twins_score(record: Record) -> bool:
    return record.refitted and not record.out_of_fold


def decision(record: Record) -> list[str]:
    """How the model gets from a score to a decision, where whybox has set that."""
    sentences = ["Its probabilities were calibrated on out-of-fold rows."] * record.calibrated
    if record.threshold is not None:
        positive, cost = quoted(record.schema.class_names[1]), (record.holdout or {}).get("cost")
        at = "" if cost is None else f", at a cost of {number(cost)} per row"
        sentences.append(f"It predicts {positive} from a probability of {number(record.threshold)} up{at}.")
    return sentences


def _quality(record: Record) -> list[str]:
    scores = result_of(record, "scores", Scores)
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
    if is_twins_score(record):
        sentences.append("That is the score of its twin: the registered model was then refitted on all rows.")
    if record.forward_score is not None:
        later = f"On rows later than all that it learnt from, its {main.label} is {number(record.forward_score)}."
        return [later, "A random split flatters it.", *sentences]
    if not record.beats_baseline:
        sentences.append("That is no clear lead.")
    elif record.threshold is not None:
        sentences += decision(record)[-1:]
    elif (right := rows.get("accuracy")) and record.metric != "accuracy":
        sentences.append(f"It gets {percent(right.value)} of rows right, the baseline {percent(right.constant)}.")
    elif (miss := rows.get("mae")) and record.metric != "mae":
        sentences.append(f"It is off by {number(miss.value)} on average, the baseline by {number(miss.constant)}.")
    return sentences


def _importance(record: Record) -> list[str]:
    importance = result_of(record, "importance", Importance)
    if importance is None:
        return []
    if not record.beats_baseline:
        return ["Withheld: what a model relies on says little about the data unless it beats the baseline."]
    table = ranked_units(record)
    main = table[table["above_noise"]].head(MAIN_FEATURES)
    if main.empty:
        return ["No single feature is clearly important. Correlated features can stand in for each other."]
    names, first = [_unit(members) for members in main["members"]], main.iloc[0]
    if len(names) == 1:
        sentences = [f"Only {names[0]} clearly matters."]
    elif first["rank_high"] == 1:
        sentences = [f"It relies most on {names[0]}, then on {joined(names[1:])}."]
    else:
        sentences = [f"It relies most on {joined(names)}, though first place is too close to call."]
    ahead = table.loc[: main.index[-1]]
    key = "permutation_grouped" if "permutation_grouped" in record.results else "permutation"
    shuffled = result_of(record, key, PermutationImportance)
    if shuffled and (passed := ahead["feature"].isin(shuffled.unsteady)).any():
        names = [_unit(members) for members in ahead["members"][passed]]
        sentences.append(f"This fit also relies on {joined(names, 2)}, but its refits differ there.")
    return sentences + effect_of(record, first["members"][0])[:1]


def ranked_units(record: Record) -> pd.DataFrame:
    """Permutation importance, with correlated features as one. Its `members` come the most important first.

    Shuffled alone, one of several near-copies makes rows that cannot exist, and may cost more than all together do.
    """
    single = record["importance"].frame()
    table = record.results.get("permutation_grouped", record["importance"]).frame()
    unit = single["cluster"].where(single["cluster"] != "", single["feature"])
    members = single["feature"].groupby(unit if "permutation_grouped" in record.results else single["feature"])
    return table.assign(members=table["feature"].map(members.agg(tuple)))


def _unit(members: Sequence[str]) -> str:
    return quoted(members[0]) if len(members) == 1 else f"a correlated group ({joined(map(quoted, members), 3)})"


def partners(record: Record) -> dict[str, list[str]]:
    """For each feature in a cluster of correlated ones, the others."""
    correlations = result_of(record, "correlations", Correlations)
    clusters = correlations.clusters if correlations else ()
    return {name: [other for other in cluster if other != name] for cluster in clusters for name in cluster}


def curve_keys(record: Record, feature: str) -> list[str]:
    """The keys of a feature's curves. The one to trust comes first, which for a correlated feature is not the PDP."""
    keys = {f"{kind}/{feature}" for kind in CURVES}
    return [key for key in record.results if key in keys]


def effect_of(record: Record, feature: str) -> list[str]:
    """What the leading curve does where most rows lie, and then what it does in a tail, if that is much more."""
    keys = curve_keys(record, feature)
    curve = result_of(record, keys[0], EffectCurve) if keys else None
    if curve is None:
        return []
    points, on_line = curve.axis.points, not curve.axis.density.empty
    usual = curve.axis.in_bulk if on_line else (points["share"] >= COMMON_SHARE).to_numpy()
    if not usual.any():
        return []
    if len(points) > 1 and np.ptp(curve.values, axis=0).max() <= _ROUNDING * np.abs(curve.values).max():
        return [f"On average the prediction does not move with {quoted(feature)}."]
    is_all = usual[points["position"].notna()].all()
    scope = "" if is_all else " over its usual values" if on_line else " over its common levels"
    return [*([_span(curve, usual, scope)] if usual.sum() > 1 else []), *_tail(curve, usual)]


def _span(curve: EffectCurve, usual: np.ndarray, scope: str) -> str:
    """Of several classes, for the one that moves most."""
    values, labels, name = curve.values[usual], curve.axis.points["label"].to_numpy()[usual], quoted(curve.feature)
    output = int(np.ptp(values, axis=0).argmax())
    span, what = float(np.ptp(values[:, output])), _output(curve, output)
    if span <= _ROUNDING * np.abs(values).max():
        return f"On average the prediction does not move with {name}{scope}."
    show = str if curve.axis.kind in ("numeric", "datetime") else quoted
    high, low = show(labels[values[:, output].argmax()]), show(labels[values[:, output].argmin()])
    if isinstance(curve, LocalEffects):
        # ALE sums steps that no single row could take, so its span is no amount.
        among = "Among similar rows" + f" and{scope}" * bool(scope)
        return f"{among}, {name} lowers {what} most at {low}, and raises it most at {high}."
    moves = "and the features correlated with it together move" if isinstance(curve, JointEffect) else "moves"
    return (
        f"On average {name} {moves} {what} by up to {_amount(curve, span)}{scope}: lowest at {low}, highest at {high}."
    )


def _tail(curve: EffectCurve, usual: np.ndarray) -> list[str]:
    points = curve.axis.points
    if "rows_to" not in points:
        return []
    beyond = np.minimum(points["rows_to"], points["rows_from"]).to_numpy()
    far = np.flatnonzero(~usual & points["position"].notna().to_numpy() & (beyond >= MIN_TAIL_ROWS))
    inner = curve.values[usual]
    excess = curve.values[far] - curve.values[far].clip(inner.min(axis=0), inner.max(axis=0))
    if not len(far) or np.abs(excess).max() <= max(np.ptp(inner, axis=0).max() / 4, _ROUNDING * np.abs(inner).max()):
        return []
    place, output = np.unravel_index(np.abs(excess).argmax(), excess.shape)
    size = float(excess[place, output])
    amount = "" if isinstance(curve, LocalEffects) else f"{_amount(curve, abs(size))} "
    return [
        f"At {points['label'].iloc[far[place]]}, as far out as only {beyond[far[place]]:,} rows lie, "
        f"{_output(curve, int(output))} is {amount}{'higher' if size > 0 else 'lower'} than at any usual value."
    ]


def _output(curve: EffectCurve, output: int) -> str:
    if curve.scale == "probability":
        return f"the probability of {quoted(curve.outputs[output])}"
    return "the prediction" if len(curve.outputs) == 1 else f"the score of {quoted(curve.outputs[output])}"


def _amount(curve: EffectCurve, size: float) -> str:
    return f"{number(100 * size, 2)} percentage points" if curve.scale == "probability" else number(size)


def _paired_scores(record: Record, scores: Result) -> list[str]:
    """Both sets of rows, since after a swap of codes each version wins on its own. Each figure names its rows."""
    own, moves, differs = result_of(record, "scores", Scores), [], False
    own_score = (record.holdout or {}).get(str(record.metric), math.nan)
    for row in scores.frame().to_dict("records"):
        if row["name"] == "champion's rows":
            where = f"{row['rows']:,} rows that the champion had held out"
        elif own and row["rows"] == own.rows and not record.out_of_fold and math.isclose(row["challenger"], own_score):
            where = f"the same {scored_rows(record)}"
        else:
            where, differs = f"{row['rows']:,} rows of the new data", own is not None
        outcome = "better" if row["low"] > 0 else "worse" if row["high"] < 0 else "within noise"
        moves.append(f"from {number(row['champion'], 4)} to {number(row['challenger'], 4)} on {where} ({outcome})")
    challenger = "this version’s twin" if record.refitted else "this version"
    sentences = [f"From the champion to {challenger}, {scores.scale} goes {joined(moves)}."]
    if differs:
        sentences.append(
            "The comparison leaves out rows that either is known to have learnt from, so it may differ from the score "
            f"on all {scored_rows(record)}."
        )
    return sentences


def _change(record: Record) -> list[str]:
    audit = result_of(record, "audit", Audit)
    if audit is None or audit.champion is None:
        return []
    sentences = []
    if scores := audit.evidence.get("score"):
        sentences += _paired_scores(record, scores)
    if blamed := next((check.features for check in audit.checks if check.severity == "error" and check.features), ()):
        sentences.append(f"Look first at {joined(map(quoted, blamed))}.")
    flips = (check for check in audit.checks if check.code == "decisions_flipped")
    return sentences + [check.message for check in flips if check.status == "passed" and check.severity]
