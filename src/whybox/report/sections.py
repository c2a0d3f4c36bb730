"""What the report shows, in the order in which a reviewer asks. Second opinions are folded away."""

import json
import shlex
from datetime import UTC, datetime, timedelta

from whybox.audit.results import Audit
from whybox.core.formatting import counted, joined
from whybox.data.validation import Validation
from whybox.explain.counterfactuals.answers import Counterfactuals
from whybox.explain.effects.interactions import InteractionStrength
from whybox.explain.effects.pdp import PartialDependence
from whybox.explain.grids import EffectSurface
from whybox.explain.importance.overview import Importance
from whybox.explain.scores import Scores
from whybox.models.leaderboard import Leaderboard
from whybox.models.settings import BASELINE
from whybox.report import tables
from whybox.report.blocks import Block, Code, Section, Text, figures, fold, picker
from whybox.report.fairness import fairness_blocks
from whybox.report.sentences import curve_keys, decision, effect_of, partners, quoted, ranked_units, result_of
from whybox.storage.record import Record
from whybox.storage.summary import WAIVER_DAYS

MAX_EVIDENCE_CHARTS = 4  # of an audit's evidence, outside the fold
MAX_RANKED_FEATURES = 12
MAX_LISTED_COLUMNS = 20  # a longer list of columns is folded
ROW_NAMES = {"typical": "A typical row", "borderline": "The closest call", "worst": "The worst miss"}


def sections(record: Record) -> list[Section]:
    """Those for which the record has something to show."""
    every = [
        Section("Changes", "What changed since the champion", _changes(record)),
        Section("Quality", "How good it is, and what it beat", _quality(record)),
        Section("Fairness", "How it treats each segment", fairness_blocks(record)),
        Section("Reliance", "What it relies on", _importance(record)),
        Section("Effects", "How each feature acts", _effects(record)),
        Section("Interactions", "Features that act together", _interactions(record)),
        Section("Rows", "Single rows", _rows(record)),
        Section("Data", "The data and its validation", _data(record)),
        Section("Reproduce", "How to reproduce it", _reproduction(record)),
    ]
    return [section for section in every if section.blocks]


def _figures(record: Record, *keys: str) -> list[Block]:
    return [figure for key in keys for figure in figures(record.results.get(key))]


def _named(record: Record, method: str) -> list[str]:
    """The features, pairs or rows that have a result of this method."""
    return [key.removeprefix(f"{method}/") for key in record.results if key.startswith(f"{method}/")]


def _changes(record: Record) -> list[Block]:
    audit = result_of(record, "audit", Audit)
    if audit is None:
        return []
    at_fault = [check.picture for check in audit.checks if check.severity in ("error", "warning")]
    leading = [key for key in dict.fromkeys(at_fault) if key in audit.evidence][:MAX_EVIDENCE_CHARTS]
    leading += [key for key in ("score", "reliance") if key in audit.evidence and key not in leading]
    rest = [key for key in audit.evidence if key not in leading]
    opening = (
        f"The challenger ({audit.challenger}) and the champion ({audit.champion}) were compared on the same rows. "
        "A change counts only where it is larger than retraining alone explains."
        if audit.champion
        else "There was no champion, so only the checks that need none were made."
    )
    waivers = tables.waivers(audit)
    return [
        Text(opening),
        *(figure for key in leading for figure in figures(audit.evidence[key])),
        *([waivers] if waivers.rows else []),
        *([Text(" ".join(audit.notes), soft=True)] if audit.notes else []),
        *fold("How to accept a real change", *_accepting(record, audit)),
        *fold("Every check, with its value and its limit", *figures(audit, notes=False), tables.checks(audit)),
        *fold("More evidence", *(figure for key in rest for figure in figures(audit.evidence[key]))),
    ]


def _accepting(record: Record, audit: Audit) -> list[Block]:
    waivers = audit.waivers(datetime.now(UTC).date() + timedelta(WAIVER_DAYS))
    if not waivers:
        return []
    entries = [f"    - {json.dumps(waiver, ensure_ascii=False)}" for waiver in waivers]
    return [
        Text(
            "If the change is real and meant, accept it in one of two ways. Promote this version with a reason, which "
            "makes it the champion that later ones are compared with:"
        ),
        Code(f'whybox promote {shlex.quote(record.name)} VERSION --reason "..."'),
        Text("Or add these waivers to the config, each with a reason, and judge it again without training:"),
        Code("\n".join(["audit:", "  waivers:", *entries])),
        Code(f"whybox audit CONFIG --model {shlex.quote(f'models:/{record.name}/VERSION')} --promote"),
    ]


def _quality(record: Record) -> list[Block]:
    board, residuals = result_of(record, "leaderboard", Leaderboard), _figures(record, "residuals")
    opening: list[Block] = []
    if board is not None:
        table = board.frame()
        rivals = table[table["model"] != board.winner].replace({"model": {BASELINE: "the baseline"}})
        ahead, level = (rivals["model"][rivals["within_noise"] == close] for close in (False, True))
        text = f"{board.winner} was chosen by {board.method}."
        if record.beats_baseline and len(ahead):
            text += f" It clearly beat {joined(ahead, 7)}."
        if len(level):
            text += f" It is within noise of {joined(level, 7)}."
        if len(dropped := table[table["dropped"]]):
            folds = f"{dropped['folds'].max()} of the {table['folds'].max()} folds"
            text += f" To save time, {joined(dropped['model'], 7)} ran only {folds}."
        opening = [Text(" ".join([text, *decision(record)]))]
    return [
        *opening,
        *([tables.scores(record, scores)] if (scores := result_of(record, "scores", Scores)) else []),
        *_figures(record, "leaderboard", "cost", "segments"),
        *fold("Where it errs", *_figures(record, "confusion", "calibration", "curves"), *residuals),
        *fold("The candidates in numbers", *([tables.candidates(board)] if board else [])),
    ]


def _importance(record: Record) -> list[Block]:
    importance = result_of(record, "importance", Importance)
    if importance is None:
        return []
    main, ranks, *agreement = _figures(record, "importance")
    sizes, shap = _figures(record, "shap_importance"), _figures(record, "shap")[1:]  # its bars would repeat the sizes
    opening = (
        "A feature matters as much as the score suffers when its values are shuffled. "
        "This describes the model: it does not show what causes what in the world."
    )
    if grouped := figures(record.results.get("permutation_grouped"), most=1):
        opening += (
            " The first chart shuffles correlated features together. Shuffled alone, one of them can look too weak, "
            "because the others stand in, or too strong, because it then contradicts them."
        )
    table = tables.ranking(record, importance, slice(MAX_RANKED_FEATURES), wide=False)
    leading = [*grouped, main, table, *sizes[:1], *shap[:1]]
    if not record.beats_baseline:
        opening = "The model does not clearly beat the baseline, so what it relies on may be chance."
        leading = fold("Show the importances all the same", *leading)
    others = ("permutation_conditional", "typical_value", "model_importance")
    return [
        Text(opening),
        *leading,
        *fold("Every feature, with its ties", ranks, tables.ranking(record, importance, slice(None), wide=True)),
        *fold("Coefficients", *_figures(record, "coefficients", "r2_shares")),
        *fold(
            "Do other measures agree?",
            *agreement,
            *(figure for key in others for figure in figures(record.results.get(key), most=1)),
        ),
        *fold("More views of the SHAP values", *sizes[1:], *shap[1:]),
    ]


def _effects(record: Record) -> list[Block]:
    related, drawn = partners(record), _named(record, "pdp")
    if "importance" in record.results:  # in the headline's order
        drawn = [name for members in ranked_units(record)["members"] for name in members if name in drawn]
    choices = {name: _feature(record, name, related.get(name, [])) for name in drawn}
    lacking = [name for name in record.schema.features if name not in choices]
    without = f"No curve was kept for {joined(map(quoted, lacking), 7)}. `explain.features` in the config asks for one."
    return [
        *picker("Pick a feature", choices),
        *fold("All features side by side: marginal effects", *_figures(record, "marginal_effects", "typical_effects")),
        *fold("The tree itself", *_figures(record, "tree")),
        *([Text(without, soft=True)] if drawn and lacking else []),
    ]


def _feature(record: Record, name: str, related: list[str]) -> list[Block]:
    keys, shown = curve_keys(record, name), list[Block]()
    for key in keys:
        curve = record[key]
        has_rows = not isinstance(curve, PartialDependence) or len(curve.ice)
        shown += figures(curve, most=None if has_rows else 1)
    sentences, others = effect_of(record, name), joined(map(quoted, related))
    if keys[0].startswith("joint/"):
        sentences.append(
            f"It hardly varies without {others}, so they move with it in the first curve, and the effect is theirs "
            "too. Its partial dependence moves it alone, through rows that do not occur."
        )
    elif keys[0].startswith("ale/") and related:
        sentences.append(
            f"It is correlated with {others}, so the first curve is ALE, which only compares similar rows. "
            "Read its shape rather than its height."
        )
    return [
        *([Text(" ".join(sentences))] if sentences else []),
        shown[0],
        *_figures(record, f"dependence/{name}"),
        *fold("Other curves of this feature", *shown[1:], *_figures(record, f"marginal_means/{name}")),
    ]


def _interactions(record: Record) -> list[Block]:
    strength = result_of(record, "interaction_strength", InteractionStrength)
    opening = "Two features interact where the effect of one depends on the other."
    if strength is not None:
        strongest = f"The strongest pair is {joined(map(quoted, strength.pairs[0]))}." if strength.pairs else ""
        opening += f" {strongest or 'None were found: in this model the effects simply add up.'}"
    choices = {}
    for pair in _named(record, "pair_pdp"):
        surface = result_of(record, f"pair_pdp/{pair}", EffectSurface)
        shown = _figures(record, f"pair_pdp/{pair}", f"pair_dependence/{pair}")
        name = " × ".join(surface.features) if surface else pair
        choices[name] = [*shown, *fold("The interaction alone", *_figures(record, f"pair_ale/{pair}"))]
    measured = _figures(record, "interaction_strength")
    if strength is not None and not strength.pairs:
        measured = [Text(" ".join(strength.notes), soft=True)] if strength.notes else []
    return [Text(opening), *measured, *picker("Pick a pair", choices)] if strength is not None or choices else []


def _rows(record: Record) -> list[Block]:
    choices = {}
    for name in _named(record, "row"):
        main, *others = _figures(record, f"row/{name}")
        changes = result_of(record, f"counterfactuals/{name}", Counterfactuals)
        choices[ROW_NAMES.get(name, f"Held-out row {name}")] = [
            main,
            *_figures(record, f"what_if/{name}"),
            *([tables.counterfactuals(changes)] if changes else []),
            *fold("Other views of this row", *others, *_figures(record, f"lime/{name}")),
        ]
    many = fold("Many rows at once", *_figures(record, "stacked_force"))
    if "importance" in record.results and not choices:
        return [Text("No row is shown, because the values of single rows were not stored."), *many]
    return [*picker("Pick a row", choices), *many]


def _data(record: Record) -> list[Block]:
    validation, schema = result_of(record, "validation", Validation), record.schema
    opening = f"{counted(record.rows, 'row')} and {counted(len(schema.columns), 'column')} were read."
    failed: list[Block] = []
    passed: list[Block] = []
    if validation is not None:
        broken, met = (tables.expectations(validation, outcome) for outcome in (False, True))
        opening += f" {len(met.rows)} of {counted(len(validation.outcomes), 'expectation')} held."
        opening = " ".join([opening, *validation.notes])
        failed, passed = [broken] if broken.rows else [], [met] if met.rows else []
    columns = tables.columns(record)
    return [
        Text(opening),
        *failed,
        *([columns] if len(columns.rows) <= MAX_LISTED_COLUMNS else fold("Every column", columns)),
        *fold("The expectations that held", *passed),
        *fold(
            "Columns that overlap: correlation and VIF", *_figures(record, "correlations", "vif", "level_correlations")
        ),
    ]


def _reproduction(record: Record) -> list[Block]:
    if not record.config:
        return [Text("This report was written by `Explainer.report`, outside any run."), tables.provenance(record)]
    opening = "To repeat this, use the config (config.yaml among the artifacts) on data with the same fingerprint."
    return [Text(opening), tables.provenance(record), *fold("The config", Code(record.config))]
