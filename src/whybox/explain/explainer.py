"""The public face of every method: it checks the arguments, and leaves the mathematics to the other modules."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from whybox.core.errors import InputError
from whybox.core.frames import as_pandas
from whybox.core.rows import Rows
from whybox.core.scorers import Scoring
from whybox.explain import diagnostics, scores, shapley
from whybox.explain.adapter import ModelAdapter, Scale, class_names_of
from whybox.explain.arguments import (
    checked_count,
    checked_limit,
    chosen_metric,
    chosen_scoring,
    labelled_rows,
    require_choice,
    weighted_rows,
)
from whybox.explain.column_values import Centre
from whybox.explain.correlation import correlations
from whybox.explain.counterfactuals.answers import Counterfactuals, counterfactuals
from whybox.explain.counterfactuals.goal import Goal
from whybox.explain.counterfactuals.space import Derived, Direction, Limits
from whybox.explain.description import description
from whybox.explain.diagnostics import Calibration, Confusion, Residuals, ThresholdCurves
from whybox.explain.effects import ale, dependence, diagram, interactions, marginal, pdp
from whybox.explain.effects.ale import PAIR_BINS, Binner, LocalEffects, PairLocalEffects
from whybox.explain.effects.dependence import InteractionDependence, ShapDependence
from whybox.explain.effects.diagram import TreeDiagram
from whybox.explain.effects.interactions import InteractionStrength
from whybox.explain.effects.marginal import MarginalEffects, MarginalMeans
from whybox.explain.effects.pdp import PAIR_POINTS, PairDependence, PartialDependence
from whybox.explain.effects.scouting import scouted_grids
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.functions import is_function
from whybox.explain.engines.interface import Engine, Job
from whybox.explain.engines.predictor import Predictor
from whybox.explain.engines.splitting import split_after
from whybox.explain.evaluator import Evaluator
from whybox.explain.fairness.figures import Fairness, fairness
from whybox.explain.fairness.parts import GapParts, gap_parts
from whybox.explain.importance import builtin, overview, permutation
from whybox.explain.importance.builtin import ModelImportance
from whybox.explain.importance.overview import Importance, ShapImportance
from whybox.explain.importance.permutation import Groups, PermutationImportance, PermutationPlan
from whybox.explain.linear import coefficients, r2_shares
from whybox.explain.linear.coefficients import Coefficients
from whybox.explain.linear.r2_shares import R2Shares
from whybox.explain.local import contributions, lime, reasons, what_if
from whybox.explain.local.contributions import STACKED_FEATURES, RowExplanation, StackedForce
from whybox.explain.local.lime import KERNEL_WIDTH, LocalSurrogate
from whybox.explain.local.reasons import Reasons
from whybox.explain.local.what_if import Changes, WhatIf
from whybox.explain.scores import Predictions, Scores, SegmentScores
from whybox.explain.segments import segment_columns
from whybox.explain.shapley import ShapInteractions, ShapValues

type Table = ArrayLike | sparse.spmatrix | sparse.sparray  # pandas, Polars and PyArrow frames too
Feature = str | int  # a column's name, or its position


class _NoRowsYet(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` and an editor's completion can pass over it."""


class Explainer:
    """Explains a fitted model in the columns that it was given, under their own names and in their own units.

    `model` is an estimator or Pipeline of scikit-learn, LightGBM, XGBoost or CatBoost, any object with `predict`,
    or a function from a table to a number for each row, or to a probability for each class.
    `background` holds the rows that SHAP values compare against. All of them are used, so give a sample of about 100
    training rows. Without one, SHAP values are path-dependent, which needs a tree model; the first rows that you
    explain then fix the model's columns. `class_names` shows the classes under other names, and `target` names what
    the model predicts.

    In every method, `X` is a pandas, Polars or PyArrow frame, an array or a sparse matrix, `y` holds the labels or
    amounts that the model was fitted to, and `weights` has one number per row. `scale` is "response" (a probability, or
    the target's unit) or "raw" (the model's score before its link function, such as log-odds). A result gives its
    numbers as a table with `.frame()`, and most give a chart with `.plot()`.

    >>> from sklearn import datasets, tree
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = tree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    >>> explainer = Explainer(model, background=X[:100], target="progression")
    >>> explainer.shap(X)
    <ShapValues: exact interventional SHAP (tree path), progression, 442 rows>
    """

    def __init__(
        self,
        model: Any,
        background: Table | None = None,
        *,
        class_names: Sequence[str] | None = None,
        target: str | None = None,
    ) -> None:
        self._model, self._target = model, target
        self._built: ModelAdapter | None = None
        self._class_names = class_names
        if background is not None:
            self._built = ModelAdapter.of(model, background, class_names=class_names, target=target)
        elif not is_function(model):  # which shows its classes only once it is given rows
            self._class_names = class_names_of(Predictor(model), class_names)

    def __repr__(self) -> str:
        return f"<Explainer of {description(self._model, self._built)}>"

    @property
    def model(self) -> Any:
        """The model as it was given."""
        return self._model

    @property
    def background(self) -> pd.DataFrame | None:
        """The background rows in the model's columns, or None."""
        return None if self._built is None else self._built.background

    @property
    def class_names(self) -> tuple[str, ...]:
        """A name for each class, in the model's order. Empty for regression."""
        return tuple(map(str, self._class_names or ())) if self._built is None else self._built.class_names

    @property
    def engine(self) -> Engine:
        """How the model is evaluated: `.path` is "tree", "linear" or "general", and `.reason` says why not faster."""
        return self._adapter.engine

    @property
    def encoding(self) -> Encoding | None:
        """`.owners` gives the feature's position for each encoded column. None if the Pipeline mixes columns."""
        return self._adapter.encoding

    def response(self, X: Table) -> np.ndarray:
        """Probabilities or predicted amounts, (rows, outputs). A binary model has one output, for its second class."""
        return self._adapter_for(X).response(X)

    def decisions(self, X: Table) -> np.ndarray:
        """The class that the model's own `predict` gives each row, as a position in `class_names`."""
        return self._adapter_for(X).decisions(X)

    def affordable_rows(self, job: Job, seconds: float = 4.0) -> int:
        """How many rows a job gets through in about so many seconds on one core; 0 if the job is refused.

        `job` is "shap", "interactions" or "replace", which is one prediction with some columns changed. The estimate
        comes from the model's size and not from a clock, so it is the same on any machine.
        """
        return self._adapter.affordable_rows(job, seconds)

    def after(self, step: str, X: Table) -> tuple[Explainer, Any]:
        """An explainer of what follows the Pipeline's named `step`, and X as that step gives it.

        The features are then the step's own columns, such as ratios or principal components. So a tree model gets
        exact values on the tree path, however many of your columns the step mixes.

        >>> from sklearn import datasets, decomposition, pipeline, tree
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> model = pipeline.make_pipeline(decomposition.PCA(2), tree.DecisionTreeRegressor(max_depth=2)).fit(X, y)
        >>> inner, components = Explainer(model, background=X[:100]).after("pca", X)
        >>> inner.shap(components).feature_names, inner.engine.path
        (('pca0', 'pca1'), 'tree')
        """
        adapter = self._adapter_for(X)
        parts, classes = split_after(adapter.engine.predictor, step), adapter.class_names
        rows = parts.transform(adapter.columns.table(X))
        background = None if adapter.background is None else parts.transform(adapter.background)
        inner = Explainer(parts.rest, class_names=classes, target=self._target)
        inner._built = ModelAdapter.of(
            parts.rest, background, rows=rows, class_names=classes, target=self._target, names=parts.names(rows)
        )
        return inner, rows

    # SHAP values

    def __call__(self, X: Table, *, seed: int = 0, scale: Scale = "raw") -> ShapValues:
        """The same as `shap`."""
        return self.shap(X, seed=seed, scale=scale)

    def shap(self, X: Table, *, seed: int = 0, scale: Scale = "raw") -> ShapValues:
        """Each feature's contribution to each row's prediction: `.values` is (rows, features, outputs).

        A contribution is the Shapley value of the game in which a coalition of features is worth the expected
        prediction when only they are known (Lundberg and Lee 2017). With a background, the unknown features take its
        rows' values (interventional). Without one, they follow the training rows' shares at each split (path-dependent,
        trees only). `seed` matters only where `.method` says that the values are estimated.

        With `scale="response"` the values add up to the probability, or to the prediction in the target's unit. Where
        the model adds up on another scale, they are rescaled from that one, and `.method` calls them approximate.
        Calling the explainer, as in `explainer(X)`, is the same as this method.

        >>> from sklearn import datasets, linear_model
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> model = linear_model.LinearRegression().fit(X, y)
        >>> result = Explainer(model, background=X[:100]).shap(X[:2])
        >>> (result.base_values + result.values.sum(axis=1)).ravel().round(1), model.predict(X[:2]).round(1)
        (array([206.1,  68.1]), array([206.1,  68.1]))
        """
        require_choice("scale", scale, ("raw", "response"))
        return shapley.shap(self._adapter_for(X), X, seed=seed, scale=scale)

    def shap_interactions(self, X: Table) -> ShapInteractions:
        """Each pair's contribution to each row's prediction: `.values` is (rows, features, features, outputs).

        A cell off the diagonal holds half the Shapley interaction index, and one on it what is left of the feature's
        SHAP value (Lundberg et al. 2020). The game is that of `shap`. The values are always exact.
        """
        return shapley.shap_interactions(self._adapter_for(X), X)

    # Importance

    def importance(
        self,
        X: Table,
        y: ArrayLike,
        scoring: Scoring = None,
        repeats: int = 10,
        seed: int = 0,
        *,
        weights: ArrayLike | None = None,
        refits: Sequence[Any] = (),
        max_rows: int | None = None,
    ) -> Importance:
        """Every measure of importance that applies to the model, side by side in one table.

        The arguments are those of `permutation_importance`.
        """
        plan = self._plan(X, y, scoring, repeats, seed, weights, refits, max_rows)
        return overview.importance(self._adapter, plan)

    def permutation_importance(
        self,
        X: Table,
        y: ArrayLike,
        scoring: Scoring = None,
        repeats: int = 10,
        seed: int = 0,
        *,
        weights: ArrayLike | None = None,
        groups: Groups | None = None,
        refits: Sequence[Any] = (),
        max_rows: int | None = None,
    ) -> PermutationImportance:
        """How much worse the model scores when a column is shuffled (Breiman 2001): `.values` is (features, repeats).

        Give rows that the model has not seen. `scoring` names the metric, by default ROC AUC, log loss or RMSE.
        It may also be any scikit-learn scorer or its name, or a function of `(y_true, y_pred)` or `(model, X, y)`.
        `groups` names columns to shuffle together, as lists such as `correlations(X).clusters` or as a dict of named
        lists; every other column is shuffled alone. `refits` are the models of a K-fold cross-validation on the
        training rows: with them the intervals also cover refitting. `max_rows` takes a random sample of X.

        >>> from sklearn import datasets, tree
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(tree.DecisionTreeRegressor(max_depth=2).fit(X[:300], y[:300]))
        >>> result = explainer.permutation_importance(X[300:], y[300:])
        >>> result.scale, result.frame()["feature"][:2].tolist()
        ('rise in RMSE', ['s5', 'bmi'])
        """
        plan = self._plan(X, y, scoring, repeats, seed, weights, refits, max_rows)
        return plan.shuffled(permutation.grouping(self.engine.features, () if groups is None else groups))[0]

    def conditional_importance(
        self,
        X: Table,
        y: ArrayLike,
        scoring: Scoring = None,
        repeats: int = 10,
        seed: int = 0,
        *,
        weights: ArrayLike | None = None,
        refits: Sequence[Any] = (),
        max_rows: int | None = None,
    ) -> PermutationImportance:
        """As `permutation_importance`, but a column is shuffled only among rows that are alike in related columns.

        This measures what the column adds to those others, and makes few rows that could not occur.
        """
        plan = self._plan(X, y, scoring, repeats, seed, weights, refits, max_rows)
        return plan.conditional(correlations(plan.common.X, weights=plan.common.weights, seed=seed))

    def replacement_importance(
        self,
        X: Table,
        y: ArrayLike,
        scoring: Scoring = None,
        *,
        weights: ArrayLike | None = None,
        refits: Sequence[Any] = (),
    ) -> PermutationImportance:
        """How much worse the model scores when every row gets a column's median or most common level."""
        return self._plan(X, y, scoring, 1, 0, weights, refits, None).typical()

    def shap_importance(self, X: Table, *, weights: ArrayLike | None = None, seed: int = 0) -> ShapImportance:
        """How far each feature moves a prediction on average, whether or not that helps: the mean of |SHAP|."""
        rows = weighted_rows(self._adapter_for(X).table(X), weights)
        related = correlations(rows.X, weights=rows.weights, seed=seed)
        return overview.shap_importance(self.shap(rows.X, seed=seed), rows.weights, related)

    def model_importance(self, X: Table | None = None) -> ModelImportance:
        """A tree model's own importance: each feature's share of the impurity or loss that its splits removed.

        `X` only shows the model's columns, and is not needed if the explainer has a background.
        """
        if X is not None:
            self._adapter_for(X).table(X)  # which refuses other columns than the model's
        return builtin.model_importance(self._adapter)

    def coefficients(
        self,
        X: Table,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        reference: Mapping[str, Any] | None = None,
        robust: bool = False,
    ) -> Coefficients:
        """A linear model's coefficients in your units: per unit, per standard deviation, or against a reference level.

        Give the training rows. With their `y`, an unpenalised fit also gets standard errors, p-values and 95%
        intervals: the classical ones, or sandwich (HC1) ones with `robust` or weights. The reference level is the one
        that `reference` names, else the one that the encoder dropped, else the most common.

        >>> from sklearn import datasets, linear_model, pipeline, preprocessing
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LinearRegression()).fit(X, y)
        >>> table = Explainer(model).coefficients(X, y).frame().set_index("feature")
        >>> table.round(2).loc["bmi", ["contrast", "estimate", "se"]].to_frame().T
             contrast estimate    se
        bmi  per unit      5.6  0.72
        """
        adapter = self._adapter_for(X)
        rows = weighted_rows(adapter.table(X), weights) if y is None else labelled_rows(adapter, X, y, weights)
        return coefficients.coefficients(adapter, rows, reference, robust)

    def r2_shares(self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None, seed: int = 0) -> R2Shares:
        """Each feature's share of the R² of least squares on a linear model's encoded columns (Grömping 2015).

        `lmg` is the R² that a feature adds, averaged over all orders of entry, or over sampled orders when there are
        many features. `pratt` is the standardised coefficient times the correlation with y. `car` is the squared
        correlation of y with the decorrelated feature. `betasq` is the squared standardised coefficient.
        """
        adapter = self._adapter_for(X)
        return r2_shares.r2_shares(adapter, labelled_rows(adapter, X, y, weights), seed)

    # Scores and errors

    def scores(self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None) -> Scores:
        """Every metric of the model's task, with a 95% interval for the sampling of rows.

        >>> from sklearn import datasets, linear_model
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(linear_model.LinearRegression().fit(X[:300], y[:300]))
        >>> round(explainer.scores(X[300:], y[300:]).values["r2"], 2)
        0.51
        """
        return scores.scores(self._predictions(X, y, weights), chosen_metric(self._adapter, None))

    def segment_scores(
        self,
        X: Table,
        y: ArrayLike,
        by: Feature | Sequence[Feature] | Table,
        scoring: Scoring = None,
        *,
        weights: ArrayLike | None = None,
    ) -> SegmentScores:
        """The score within each level of some columns, or within each fifth of a numeric one.

        `by` names columns of X, also ones that the model does not use, or holds the columns themselves, row for row.
        """
        seen = self._predictions(X, y, weights, self._segments(X, by))
        return scores.segment_scores(seen, chosen_scoring(seen.adapter, scoring, seen.y))

    def fairness(
        self,
        X: Table,
        y: ArrayLike,
        by: Feature | Sequence[Feature] | Table,
        *,
        selected: object = None,
        threshold: float | None = None,
        weights: ArrayLike | None = None,
    ) -> Fairness:
        """Each segment's selection rate, true and false positive rates, error and calibration, with 95% intervals.

        `.gaps()` gives the ratio of selection rates, and each figure's gap between the highest and lowest segment.
        `by` is as in `segment_scores`. `selected` names the class that counts as positive, by default the last.
        Decisions are the model's own, unless `threshold` sets the probability from which a row gets the second class.
        """
        return fairness(self._predictions(X, y, weights, self._segments(X, by)), selected, threshold)

    def gap_parts(
        self,
        X: Table,
        by: Feature | Sequence[Feature] | Table,
        reference: object = None,
        *,
        selected: object = None,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
        seed: int = 0,
    ) -> GapParts:
        """How far each segment's mean prediction lies from that of `reference`, split among the features by SHAP.

        `reference` is by default the segment with the most rows. `by` and `selected` are as in `fairness`.
        """
        adapter = self._adapter_for(X)
        require_choice("scale", scale, ("response", "raw"))
        rows = weighted_rows(adapter.table(X), weights, self._segments(X, by))
        return gap_parts(adapter, rows, reference, selected, scale, seed)

    def curves(self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None) -> ThresholdCurves:
        """The ROC and precision-recall curves: of the positive class, or of each class against the rest."""
        return diagnostics.curves(self._predictions(X, y, weights))

    def calibration(self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None, bins: int = 10) -> Calibration:
        """How often a class occurs against its predicted probability, in bins of equal weight."""
        return diagnostics.calibration(self._predictions(X, y, weights), checked_count("bins", bins, 1))

    def confusion(
        self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None, threshold: float | None = None
    ) -> Confusion:
        """Actual against predicted classes: those of the model's `predict`, or positive from `threshold` up."""
        return diagnostics.confusion(self._predictions(X, y, weights), threshold)

    def residuals(self, X: Table, y: ArrayLike, *, weights: ArrayLike | None = None, seed: int = 0) -> Residuals:
        """Actual against predicted values, and their difference, along the range of the predictions."""
        return diagnostics.residuals(self._predictions(X, y, weights), seed)

    # Effects of one feature

    def partial_dependence(
        self,
        X: Table,
        feature: Feature,
        grid: Sequence[Any] | np.ndarray | None = None,
        *,
        points: int = 20,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
        ice_rows: int | None = None,
    ) -> PartialDependence:
        """The mean prediction when every row's `feature` is set to each value of a grid (Friedman 2001).

        `.values` is (grid, outputs), the weighted mean of the rows' own curves in `.ice`, which is (rows, grid,
        outputs). `.low` and `.high` are that mean's 95% band over samples of rows. The default grid is `points`
        observed values, placed where the model changes, or the levels, and last the missing value if X has any.
        `ice_rows` keeps only the first rows' curves; the mean always uses all rows.

        >>> from sklearn import datasets, linear_model
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(linear_model.LinearRegression().fit(X, y))
        >>> explainer.partial_dependence(X, "bmi", grid=[20, 30]).values.ravel().round()
        array([116., 172.])
        """
        evaluator = self._evaluator(X, weights, scale)
        column = evaluator.column(feature)
        if grid is not None:
            return pdp.partial_dependence(evaluator, evaluator.grid(column, grid, points), ice_rows)
        (scouted,) = scouted_grids(evaluator, [column], evaluator.weights, points)
        return pdp.partial_dependence(evaluator, scouted, ice_rows)

    def partial_dependences(
        self,
        X: Table,
        features: Sequence[Feature] | None = None,
        *,
        points: int = 20,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
        ice_rows: int | None = None,
    ) -> dict[str, PartialDependence]:
        """`partial_dependence` for several features, or all. Faster than a loop, as the rows are prepared once."""
        evaluator = self._evaluator(X, weights, scale)
        grids = scouted_grids(evaluator, evaluator.columns(features), evaluator.weights, points)
        return {str(grid.values.name): pdp.partial_dependence(evaluator, grid, ice_rows) for grid in grids}

    def ale(
        self, X: Table, feature: Feature, *, bins: int = 20, weights: ArrayLike | None = None, scale: Scale = "response"
    ) -> LocalEffects:
        """Accumulated local effects (Apley and Zhu 2020): the effect of `feature`, judged on the rows near each value.

        Within each of about `bins` quantile bins, the rows move from the lower edge to the upper; the mean changes are
        summed and centred. `.values` is (edges, outputs). Unordered levels are first ordered by how alike their rows
        are, and a missing value is a last point of its own. Prefer this to partial dependence for a feature that is
        correlated with others.
        """
        return next(iter(self.ales(X, [feature], bins=bins, weights=weights, scale=scale).values()))

    def ales(
        self,
        X: Table,
        features: Sequence[Feature] | None = None,
        *,
        bins: int = 20,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
    ) -> dict[str, LocalEffects]:
        """`ale` for several features, or all. Faster than a loop, as the rows are prepared once."""
        evaluator = self._evaluator(X, weights, scale)
        binner = Binner(evaluator)
        return {str(one.name): ale.ale(evaluator, one, binner.of(one, bins)) for one in evaluator.columns(features)}

    def typical_row(self, X: Table, *, centre: Centre = "mean", weights: ArrayLike | None = None) -> pd.DataFrame:
        """One row with each number at its mean (or median), and each other feature at its most common value."""
        return marginal.typical_row(self._evaluator(X, weights), centre)

    def marginal_effects(
        self,
        X: Table,
        features: Sequence[Feature] | None = None,
        *,
        at: Literal["rows", "mean", "median"] = "rows",
        steps: Mapping[str, float] | None = None,
        references: Mapping[str, Any] | None = None,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
        training: tuple[Table, ArrayLike] | None = None,
        refits: Sequence[Any] = (),
    ) -> MarginalEffects:
        """The mean change in the prediction per unit of a number, or from a reference level to each other level.

        A model that is smooth in a number gives its slope. On one that moves in jumps, as trees do, each row takes a
        step of about a standard deviation, which `contrast` names; `steps` sets others. The reference is the most
        common level unless `references` names one. `at` averages over the rows, or takes the `typical_row`.

        The 95% intervals cover the sampling of rows. They also cover the fit if `refits` holds the models of a
        cross-validation or their explainers, or if the model is an unpenalised regression and `training` is its (X, y).
        `.notes` says which.
        """
        evaluator = self._evaluator(X, weights, scale)
        fit = self._training(training), self._refits(refits, evaluator.X)
        return marginal.marginal_effects(evaluator, features, at, *fit, steps, references)

    def marginal_means(
        self,
        X: Table,
        feature: Feature,
        grid: Sequence[Any] | None = None,
        *,
        average: Literal["response", "link"] = "response",
        weights: ArrayLike | None = None,
        training: tuple[Table, ArrayLike] | None = None,
        refits: Sequence[Any] = (),
    ) -> MarginalMeans:
        """The mean prediction when every row is given each level of `feature`, on the response scale.

        "response" averages the probabilities. "link" averages on the raw scale, such as
        log-odds, and converts that mean. These are different quantities. Intervals are those of `marginal_effects`.
        """
        evaluator = self._evaluator(X, weights)
        fit = self._training(training), self._refits(refits, evaluator.X)
        return marginal.marginal_means(evaluator, feature, grid, average, *fit)

    def shap_dependence(
        self,
        X: Table | ShapValues,
        feature: Feature,
        partner: Feature | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> ShapDependence:
        """Each row's SHAP value for `feature`, against its value. X is rows, or the result of `shap` for them.

        The points are coloured by `partner`: by default the feature that best explains how the SHAP values spread
        among rows with similar values.
        """
        values = X if isinstance(X, ShapValues) else self.shap(X)
        return dependence.shap_dependence(self._evaluator(values.explained_rows(), weights), values, feature, partner)

    def tree_diagram(self, X: Table, *, depth: int = 4) -> TreeDiagram:
        """The top `depth` levels of a scikit-learn decision tree, bare or in a Pipeline.

        Each split is put back into your own columns and units by encoding the values in X, so give the training rows.
        """
        return diagram.tree_diagram(self._evaluator(X), checked_count("depth", depth, 1))

    # Interactions

    def interaction_strength(
        self,
        X: Table,
        features: Sequence[Feature] | None = None,
        *,
        most: int = 8,
        max_rows: int = 300,
        weights: ArrayLike | None = None,
        scale: Scale = "raw",
        shap: ShapInteractions | bool = True,
        seed: int = 0,
    ) -> InteractionStrength:
        """Pairs ranked by how far their joint effect is from the sum of their own effects (Friedman and Popescu 2008).

        `size` is the root mean square of that difference, on `scale`, and `h2` is its square as a share of the joint
        effect's variance. Pairs are sorted by `size`, because two features that hardly matter can have a large H².
        `shap` is the pair's mean absolute SHAP interaction value, both halves together. Classes are pooled.

        H² takes rows² predictions, so it uses `max_rows` rows, the pairs among the `most` features that interact most
        overall, and the `most` strongest pairs by SHAP. `shap` may be False, or values for the first rows of X.
        """
        limits = checked_count("most", most, 2), checked_count("max_rows", max_rows, 2)
        return interactions.interaction_strength(self._evaluator(X, weights, scale), features, *limits, shap, seed)

    def pair_dependence(
        self,
        X: Table,
        first: Feature,
        second: Feature,
        grids: tuple[Sequence[Any], Sequence[Any]] | None = None,
        *,
        points: int = PAIR_POINTS,
        weights: ArrayLike | None = None,
        scale: Scale = "response",
    ) -> PairDependence:
        """Partial dependence on two features: `.values` is (first grid, second grid, outputs).

        Each default grid has about `points` observed values or levels, and the missing value if X has any.
        """
        return pdp.pair_dependence(self._evaluator(X, weights, scale), first, second, grids, points)

    def pair_ale(
        self,
        X: Table,
        first: Feature,
        second: Feature,
        *,
        bins: int = PAIR_BINS,
        weights: ArrayLike | None = None,
        scale: Scale = "raw",
    ) -> PairLocalEffects:
        """Second-order ALE (Apley and Zhu 2020): zero everywhere if the two features' effects simply add up.

        `.values` is (first edges, second edges, outputs). A cell without rows takes the nearest cell's change. The
        default scale is the raw one, because on probabilities even a logistic regression has interactions.
        """
        return ale.pair_ale(self._evaluator(X, weights, scale), first, second, bins)

    def interaction_dependence(
        self, X: Table | ShapInteractions, first: Feature, second: Feature
    ) -> InteractionDependence:
        """What two features add only together, row by row. X is rows, or the result of `shap_interactions` for them."""
        values = X if isinstance(X, ShapInteractions) else self.shap_interactions(X)
        return dependence.interaction_dependence(values, *self._evaluator(values.explained_rows()).pair(first, second))

    # Single rows

    def explain_row(self, X: Table, row: int = 0, *, output: object = None) -> RowExplanation:
        """How the row at this position of X gets from the base value to its prediction, feature by feature.

        With several classes, `output` names one; the default is the predicted class.
        """
        adapter = self._adapter_for(X)
        values = shapley.shap(adapter, contributions.one_row(adapter.table(X), row))
        return contributions.explain_row(adapter, values, 0, row, output)

    def stacked_force(
        self, X: Table | ShapValues, *, most: int = STACKED_FEATURES, output: object = None
    ) -> StackedForce:
        """Many rows' SHAP values, sorted by prediction. X is rows, or the result of `shap` for them.

        Features beyond the `most` main ones are summed. The default class is the one that the features move most.
        """
        checked_count("most", most, 1)
        return contributions.stacked_force(X if isinstance(X, ShapValues) else self.shap(X), most, output)

    def reasons(self, X: Table, top: int = 3, *, seed: int = 0) -> Reasons:
        """Each row's prediction, with the `top` features that raise it most and that lower it most, by SHAP value.

        "It" in "hours = 20 lowers it" is the number predicted, or the `probability` of the class in `probability_of`:
        the positive class of a binary model, and otherwise the class that the model's own `predict` gives.

        >>> from sklearn import datasets, tree
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(tree.DecisionTreeRegressor(max_depth=2).fit(X, y), background=X[:100])
        >>> explainer.reasons(X[:1]).wide().at[0, "for_1"]
        'bmi = 32.1 raises it'
        """
        return reasons.reasons(self._adapter_for(X), X, top, seed=seed)

    def what_if(self, X: Table, changes: Changes | Sequence[Changes], *, scale: Scale = "response") -> WhatIf:
        """Each row's prediction before and after `changes`, which maps features to new values.

        A new value is one for all rows, one per row (by position), or a function of the old column. None stands for a
        missing value. A list of such mappings gives one scenario each.

        >>> from sklearn import datasets, linear_model
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(linear_model.LinearRegression().fit(X, y))
        >>> explainer.what_if(X[:1], {"bmi": 25}).frame()[["change", "before", "after"]].round()
                   change  before  after
        0  bmi: 32.1 → 25   206.0  166.0
        """
        evaluator, scenarios = self._evaluator(X, None, scale), [changes] if isinstance(changes, Mapping) else changes
        return what_if.what_if(evaluator, scenarios, np.arange(len(evaluator.X)))

    def swap(
        self, X: Table, features: Sequence[Feature], rows: tuple[int, int] = (0, 1), *, scale: Scale = "response"
    ) -> WhatIf:
        """The predictions of the two rows at these positions, before and after they exchange `features`."""
        return what_if.swap(self._evaluator(X, None, scale), features, rows)

    def counterfactuals(
        self,
        X: Table,
        fixed: Feature | Sequence[Feature] = (),
        count: int = 3,
        *,
        to: object = None,
        data: Table | None = None,
        ranges: Mapping[Feature, Sequence[Any]] | None = None,
        directions: Mapping[Feature, Direction] | None = None,
        max_changes: int | None = None,
        threshold: float | None = None,
        derived: Derived | None = None,
    ) -> Counterfactuals:
        """For each row, up to `count` of the smallest changes that alter its decision: fewest columns, then nearest.

        `.rows` has the changed rows in X's columns and dtypes, indexed by the row that each came from. The model itself
        has confirmed each one. `.frame()` has the changes in words, and says where none was found. They describe the
        model, and promise nothing about the world.

        `to` names the class to reach, or gives a range for the prediction, such as `(200, None)`; regression needs one.
        New values come from `data`, by default X and the background. `fixed` columns never change. `ranges` gives a
        column `(low, high)` or a list of levels, and `directions` "up" or "down". With `threshold`, a row is positive
        from that probability up. `derived` maps a column to a function of the table, which recomputes it.

        >>> from sklearn import datasets, tree
        >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> explainer = Explainer(tree.DecisionTreeRegressor(max_depth=2).fit(X, y))
        >>> explainer.counterfactuals(X[:1], fixed=["s5"], to=(None, 200), data=X).frame()["change"].tolist()
        ['bmi: 32.1 → 27.7']
        """
        goal, limits = Goal.of(self._adapter_for(X), to, threshold), Limits(fixed, ranges, directions, derived)
        return counterfactuals(goal, X, data, limits, count, max_changes)

    def lime(
        self,
        X: Table,
        row: int = 0,
        *,
        samples: int = 4000,
        width: float = KERNEL_WIDTH,
        output: object = None,
        scale: Scale = "raw",
        seed: int = 0,
    ) -> LocalSurrogate:
        """A weighted linear fit to the predictions around the row at this position of X (after Ribeiro et al. 2016).

        Each of the `samples` neighbours keeps about half of the row's values, and takes the others from the background,
        or from X if there is none. A neighbour counts less the farther it is: `width` is the kernel's, in standard
        deviations per feature. A fifth of the neighbours is held back to measure `.r2`. If that is low, no straight
        line describes the model near this row.
        """
        return lime.lime(self._evaluator(X, None, scale), row, samples, output, seed, width)

    # The report

    def report(
        self,
        X: Table,
        y: ArrayLike,
        path: str | PathLike[str] = "report.html",
        *,
        scoring: str | None = None,
        weights: ArrayLike | None = None,
        by: Feature | Sequence[Feature] | Table | None = None,
        name: str | None = None,
        seed: int = 0,
    ) -> Path:
        """Write the report of a run as one HTML file, with no server and no registry, and return its path.

        Give rows that the model has not seen. `scoring` names a built-in metric, and `name` is the title. As in a run,
        each method takes as many of the rows as fit its budget, and says so. `by` adds scores and fairness figures for
        the segments of these columns.
        """
        adapter = self._adapter_for(X)
        rows = labelled_rows(adapter, X, y, weights, None if by is None else self._segments(X, by))
        target = self._target or getattr(y, "name", None)
        # Looked up by name, as `Result.plot` does.
        standalone = import_module("whybox.report.standalone")
        positions = np.arange(len(rows)) if weights is None else np.flatnonzero(as_pandas(weights))
        record = standalone.record_of(adapter, rows, positions, chosen_metric(adapter, scoring), target, name, seed)
        return standalone.write_report(record, Path(path))

    @property
    def _adapter(self) -> ModelAdapter:
        if self._built is None:
            raise _NoRowsYet("The model's columns are not known yet. Give a background, or explain some rows first.")
        return self._built

    def _adapter_for(self, X: Table) -> ModelAdapter:
        """Without a background, the first rows that are given choose the engine, which is then kept."""
        if self._built is None:
            self._built = ModelAdapter.of(self._model, rows=X, class_names=self._class_names, target=self._target)
        return self._built

    def _evaluator(self, X: Table, weights: ArrayLike | None = None, scale: Scale = "response") -> Evaluator:
        return Evaluator.of(self._adapter_for(X), X, weights, scale)

    def _predictions(
        self, X: Table, y: ArrayLike, weights: ArrayLike | None, segments: pd.DataFrame | None = None
    ) -> Predictions:
        adapter = self._adapter_for(X)
        return Predictions.of(adapter, labelled_rows(adapter, X, y, weights, segments))

    def _segments(self, X: Table, by: Any) -> pd.DataFrame:
        return segment_columns(X, self._adapter_for(X).table(X), by)

    def _plan(
        self,
        X: Table,
        y: ArrayLike,
        scoring: Scoring,
        repeats: int,
        seed: int,
        weights: ArrayLike | None,
        refits: Sequence[Any],
        max_rows: int | None,
    ) -> PermutationPlan:
        adapter = self._adapter_for(X)
        rows = labelled_rows(adapter, X, y, weights).at_most(checked_limit(max_rows), seed)
        return PermutationPlan.of(adapter, rows, scoring, repeats, seed, self._refits(refits, rows.X))

    def _training(self, training: tuple[Table, ArrayLike] | None) -> Rows | None:
        return None if training is None else labelled_rows(self._adapter, *training)

    @staticmethod
    def _refits(refits: Sequence[Any], X: pd.DataFrame) -> list[ModelAdapter]:
        return [one._adapter_for(X) if isinstance(one, Explainer) else ModelAdapter.of(one, rows=X) for one in refits]
