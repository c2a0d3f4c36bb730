"""The keys of the JSON objects that commands print and flows return. docs/commands.md says what they mean."""

from typing import Any, NotRequired, TypedDict

from whybox.core.findings import Severity
from whybox.core.kinds import Task


class FindingSummary(TypedDict):
    code: str
    severity: Severity
    message: str
    features: list[str]
    value: float | None
    limit: float | None
    remedy: str


class DataSummary(TypedDict):
    """From `check`, and the start of every run's summary."""

    format_version: int
    task: Task
    target: str
    classes: list[bool | int | float | str]
    rows: int
    features: list[str]
    columns: dict[str, dict[str, Any]]  # the fields of each `Column`, which depend on its kind
    findings: list[FindingSummary]
    fingerprint: str


class InitSummary(DataSummary):
    config: str


class LeaderboardRow(TypedDict):
    model: str
    cv_mean: float | None
    cv_std: float | None
    train_mean: float | None
    fit_seconds: float
    within_noise: bool
    params: str
    folds: int
    dropped: bool


class ImportanceRow(TypedDict):
    """It also holds the other columns of `Importance.frame()`."""

    feature: str
    shap: float | None
    permutation: float | None
    low: float | None
    high: float | None
    rank_low: int
    rank_high: int


class Summary(DataSummary):
    """From `run`, `audit`, `compare` and `explain`. A run stores it as summary.json."""

    name: str
    version: int | None
    model_uri: str | None
    run_id: str | None
    tracking_uri: str | None
    report: str | None
    metric: str | None
    winner: str | None
    holdout: dict[str, float]
    forward_score: float | None
    baseline: float | None
    beats_baseline: bool
    out_of_fold: bool
    refitted: bool
    threshold: float | None
    calibrated: bool
    leaderboard: list[LeaderboardRow]
    importance: list[ImportanceRow]
    verdict: NotRequired[str]
    waivers: NotRequired[list[dict[str, str]]]  # that would cover the failures
    champion: NotRequired[int | None]
    promoted: NotRequired[bool]
    unchanged: NotRequired[bool]


class WhySummary(TypedDict):
    format_version: int
    model_uri: str
    rows: int
    out: str
    scale: str
    findings: list[FindingSummary]


class Interval(TypedDict):
    value: float
    low: float
    high: float


class ShiftSummary(TypedDict):
    output: str
    scale: str
    method: str
    rows: int
    before: float
    after: float
    change: float
    parts: list[dict[str, Any]]  # feature, part, change


class MonitorSummary(TypedDict):
    format_version: int
    name: str
    version: int | None
    model_uri: str
    run_id: str
    report: str | None
    rows: int
    labelled_rows: int
    period: str | None
    verdict: str
    findings: list[FindingSummary]
    metric: str
    holdout: dict[str, float]
    estimated: dict[str, Interval]
    real: dict[str, Interval]
    shift: ShiftSummary | None
    notes: list[str]
    unchanged: NotRequired[bool]


class PromoteSummary(TypedDict):
    format_version: int
    name: str
    version: int
    replaced: int | None


class Promotion(TypedDict):
    by: str
    at: str
    reason: str
    replaced: int | None


class VersionSummary(TypedDict):
    version: int
    created: str
    champion: bool
    winner: str | None
    metric: str | None
    score: float | None
    verdict: str | None
    reliance: dict[str, float]  # each feature's share of the total mean |SHAP|, which compares across model families
    promotions: list[Promotion]
    problem: str | None  # None unless the version's stored summary is missing or damaged


class HistorySummary(TypedDict):
    format_version: int
    name: str
    versions: tuple[VersionSummary, ...]
    chart: str | None


class BacktestSummary(DataSummary):
    periods: list[dict[str, Any]]  # period, rows, verdict, excess; and of a failure its code, column and message
    faults: list[dict[str, Any]]  # fault, column, tried, caught, named
    notes: list[str]
    chart: str
