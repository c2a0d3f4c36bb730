"""The title and the remedy of every finding, except those of the audit, whose checks declare their own.

The tables in docs/findings/ add each code's severity and cause. A test keeps them in step with this one.
"""

from typing import NamedTuple


class Code(NamedTuple):
    title: str
    remedy: str


CODES = {
    # Reading
    "title_rows": Code("Rows above the header", "Set `read.header_row` if the wrong row was taken as the header."),
    "several_sheets": Code("Several sheets", "Set `read.sheet`."),
    "repeated_header": Code("Repeated header", "None needed."),
    "totals_row": Code("A row of totals", "Remove that row from the file."),
    "empty_rows": Code("Empty rows", "None needed."),
    "footer_rows": Code("Text below the table", "Check that those lines are not data, and remove them."),
    "files_skipped": Code("Files not read", "If any of them holds rows, rename it or give its path."),
    "column_all_missing": Code("An empty column", "Check the export, and the column's name in it."),
    "formatted_numbers": Code("Formatted numbers", "If they were misread, set `read.decimal` or `read.thousands`."),
    "read_as_missing": Code("Words read as missing values", "If a word is a real level, list it in `not_missing`."),
    "gap_as_level": Code(
        "A missing-value word kept as a level",
        "List it in `missing` if it means unknown. To keep two such words apart, rename one.",
    ),
    "stray_values": Code(
        "A few words among numbers or dates", "Correct them, list them in `missing`, or set the column's `kind`."
    ),
    "numbers_and_words": Code("Numbers mixed with words", "List the words in `missing`, or set the column's `kind`."),
    "infinite_values": Code("Infinite values", "Correct the calculation that made them, such as a division by zero."),
    "likely_sentinel": Code(
        "A likely placeholder value", "If the value means unknown, list it in the column's `missing`."
    ),
    "labels_need_text": Code("Labels that pandas would merge", "Read the column with `dtype=str` before you predict."),
    "numeric_codes": Code("Numbers that are codes", "Set the column's `kind`, or group the codes."),
    "levels_differ_in_case": Code("Levels spelt in several ways", "Spell them alike if they mean the same."),
    "serial_dates": Code(
        "Numbers that may be dates", "If they are dates, format the column as dates and save the file again."
    ),
    "levels_not_in_training": Code("Unseen levels", "Check how the column is coded, or retrain."),
    "feature_absent": Code(
        "A feature is absent", "Restore the column, or its name. The model cannot predict without it."
    ),
    "unreadable_values": Code("Unreadable values", "Correct them at their source, or leave those cells empty."),
    # Columns and rows
    "id_left_out": Code("An id left out", "Set its `kind` to use it as a feature, or name it as `id`."),
    "text_left_out": Code("Free text left out", "Derive features from it, or set `kind: categorical`."),
    "constant_left_out": Code("A constant column left out", "None needed."),
    "many_levels": Code("Many levels", "Group the rare levels, or drop the column."),
    "more_columns_than_rows": Code(
        "More columns than rows", "Add rows or drop features. Rely on the intervals more than on the ranks."
    ),
    "duplicate_rows": Code("Duplicate rows", "Remove the copies if the export made them."),
    "missing_ids": Code("Missing ids", "Fill in the ids."),
    "repeated_ids": Code("Repeated ids", "Remove the copies, or name the column as `split.group`."),
    "grouped_by_id": Code("Split by id", "None needed. To group by another column, set `split.group`."),
    "rows_without_weight": Code("Rows of weight 0", "Check the weights."),
    "time_order": Code("Rows in time order", "Set `split.time` if the model is to predict later rows."),
    "time_inferred": Code("Time inferred", "None needed. `time` names another column, or none."),
    "table_sampled": Code("Trained on a sample", "None needed. A larger `memory_gb` takes more rows."),
    "fitted_on_all_rows": Code("Fitted on all rows", "None needed."),
    "not_fitted_on_all_rows": Code(
        "Not fitted on all rows", "Change what the message names, or remove `fit_all_rows`."
    ),
    "learning_curve": Code("Whether more rows would help", "If they would, raise `memory_gb`."),
    "rows_outside_window": Code("Rows before the window", "None needed. `window` sets how far back rows are used."),
    "random_split_flatters": Code(
        "A random split flatters the model",
        "Expect the score on later rows. `split.time` also chooses the model by it.",
    ),
    # The target
    "rows_without_target": Code(
        "Rows without a target", "Check that those rows do not differ systematically from the rest."
    ),
    "task_guessed": Code("Task guessed", "Set `task`."),
    "rare_class": Code("A rare class", "Collect more rows of it, or merge it with another class."),
    "suspected_leak": Code(
        "Suspected target leakage", "Drop the column, unless it is known at the time of prediction."
    ),
    "target_is_a_sum": Code("The target is a sum", "Drop those columns."),
    # Validation
    "too_few_rows": Code("Too few rows", "Check the export or the query."),
    "no_features": Code("No features", "Set a column's `kind`, or drop fewer columns."),
    "constant_target": Code("Constant target", "Check the target column, and any filter on the rows."),
    "too_few_class_rows": Code("Too few rows per class", "Collect more rows."),
    "expectation_failed": Code("An expectation failed", "Correct the data or the expectation."),
    "expectation_checked_nothing": Code(
        "An expectation checked nothing", "Add `expect_column_values_to_not_be_null`, or correct the condition."
    ),
    # The split
    "few_distinct_rows": Code("Few distinct rows", "None needed, unless the rows are copies."),
    "split_rebalanced": Code(
        "Split rebalanced", "Add rows or groups for a split that stays the same as the data grows."
    ),
    "unbalanced_split": Code(
        "Unbalanced split", "Expect this with drift over time or between groups. Otherwise check the test file."
    ),
    "class_moved_to_training": Code("A class was wholly held out", "Collect more rows of that class."),
    "class_kept_in_folds": Code("A class too rare to cross-validate", "Collect more rows of that class."),
    "fewer_folds": Code("Fewer folds", "Lower `split.folds`."),
    "test_rows_in_training": Code("Test rows in the training data", "Remove them from one of the two files."),
    # Collinearity and importance
    "exact_dependency": Code(
        "Exact linear dependency", "Drop one of them with `--drop`, or read their importance together."
    ),
    "dependent_levels": Code(
        "Levels that determine each other", "Usually none. Do not read the coefficients of those levels one by one."
    ),
    "high_vif": Code("High VIF", "Drop or combine columns if you need stable coefficients. Predictions do not suffer."),
    "correlated_features": Code(
        "Correlated features", "Read the cluster's grouped permutation importance, and ALE for their effects."
    ),
    "correlated_levels": Code(
        "Correlated levels", "Expect importance to move between those columns from one retrain to the next."
    ),
    "shared_credit": Code("Shared importance", "Quote `cluster_permutation`, not the members' own importances."),
    "noise_features": Code(
        "Features within noise", "Try a run without them. With few rows, a real effect can be among them."
    ),
    "unsteady_reliance": Code(
        "Reliance differs between refits", "Keep them, and expect their importance to move with each retrain."
    ),
    "no_clear_feature": Code(
        "Every feature is within noise",
        "Check that the model beats the baseline, and add rows. Do not report a ranking.",
    ),
    "methods_disagree": Code(
        "Importance measures disagree",
        "Use permutation importance for what helps the score, and SHAP for what moves predictions.",
    ),
    # Training and explaining
    "candidate_failed": Code(
        "A candidate failed", "Correct its `params`. If you set `weights`, check that it accepts sample weights."
    ),
    "not_converged": Code("Not converged", "Raise its `max_iter`, or lower its `C`."),
    "no_better_than_baseline": Code(
        "No better than the baseline", "Check the target, and add rows or features. Do not rely on the importances."
    ),
    "precision_lost": Code("Precision lost", "Transform the column, for example by a logarithm, or split it in two."),
    "selection_sampled": Code("Selection on a sample", "Raise `selection_rows` to use more."),
    "out_of_fold": Code(
        "Out-of-fold scores", "None needed. With more rows, scores come from rows that took no part in model selection."
    ),
    "few_effective_rows": Code("Small effective sample", "Check the weights, or cap them."),
    "explanation_sampled": Code(
        "SHAP on a sample",
        "Raise `explain.max_rows`. On the general path, lower `explain.background` to fit more rows.",
    ),
    "badly_calibrated": Code(
        "Badly calibrated", "Set `calibrate: true`. If it is set, the held-out rows differ from the training rows."
    ),
    "refitted_on_all_rows": Code(
        "Refitted on all rows", "None needed. With `split.refit: false`, the scored model itself is registered."
    ),
    "general_path": Code("Model-agnostic explanation", "None needed. It is slower, and the message says why."),
    # Versions, and models trained elsewhere
    "champion_changed": Code("The champion changed", "Run the audit again."),
    "champion_not_refitted": Code("Champion not refitted", "Set the environment variable that the message names."),
    "library_version_differs": Code("Another library version", "Refit the model with the installed version."),
    "training_rows_unknown": Code(
        "Training rows unknown", "Name them with --trained-on, or give only rows that it was not trained on."
    ),
    "settings_not_applied": Code("Settings not applied", "Build them into the model itself, or let whybox train it."),
    "inputs_assumed": Code("Inputs assumed", "Check the order of the columns in the message."),
    "classes_assumed": Code(
        "Classes assumed", "Check the order in the message, and set `positive_class` if it is wrong."
    ),
    # Monitoring
    "batch_sampled": Code("Monitored on a sample", "None needed."),
    "score_not_estimated": Code("No estimate of the score", "Give `--reference-rows`, or retrain on more rows."),
    "score_below_estimate": Code(
        "The real score is worse than estimated",
        "Check that the labels are final. If so, the target now follows from the features in another way: retrain.",
    ),
    # Why a command stopped
    "bad_input": Code("Bad input", "Correct what the message names, and run the command again."),
    "unavailable": Code("Server unavailable", "Start the server, and run the command again."),
    "source_unavailable": Code("Data source unavailable", "Check the connection, and run the command again."),
    "system_failure": Code("System failure", "Run the command with `--debug` to see where it failed."),
    "interrupted": Code("Interrupted", "Run the command again. It reuses the fits that had finished."),
    "validation": Code("The data passed validation", "None needed."),
}
