from dataclasses import replace

import numpy as np
import pytest
from commands import loans
from sklearn.metrics import roc_auc_score
from tables import ingest

import whybox
from whybox.core.metrics import metric_for
from whybox.data.splitting import split
from whybox.models import racing
from whybox.models.candidates import ROUNDS, candidates_from
from whybox.models.crossvalidation import FoldScore, folds_of, is_clearly_behind
from whybox.models.leaderboard import choose
from whybox.models.portfolio import with_portfolio
from whybox.models.settings import ModelSettings
from whybox.pipeline.checkpoints import Checkpoints
from whybox.pipeline.runner import Runner
from whybox.pipeline.selecting import select
from whybox.report import tables

AUC = metric_for("binary")
STUMP = {"name": "tree", "params": {"max_depth": 1}}


def prepared(table, **settings):
    config = whybox.Config(data="-", target="repaid", **settings)
    return config, split(ingest(config, table=table), config)


def selected(table, runner=None, saved=None, **settings):
    config, sides = prepared(table, **settings)
    folds = folds_of(sides, config.selection_rows)
    choice, fold_models, _ = select(config, folds, runner or Runner(), saved and Checkpoints(config, "data", sides))
    return choice, fold_models, folds


def named(*models):
    return candidates_from([ModelSettings.model_validate(model) for model in models], "binary", 0)


def scripted(scores, failing=(), **options):
    """A race in which each model has one score, with a noise of 0.01 a fold against any other."""
    candidates, folds = named(*scores), folds_of(prepared(loans())[1], 10**6)

    def fit(candidate, fold):
        if (candidate.name, fold) in failing:
            return FoldScore(failure="broken"), None
        influence = np.array([candidate.name == one.name for one in candidates]) * 0.01 / np.sqrt(2)
        rounds = 100 if candidate.has_open_rounds else None
        return FoldScore(scores.get(candidate.name, 0.5), 1.0, 1.0, rounds, influence=influence), None

    fits = racing.Race(candidates, folds, AUC, lambda jobs: [fit(*job) for job in jobs], **options).run()
    choice = choose(candidates, [{fold: run for fold, (run, _) in own.items()} for own in fits], folds, AUC)
    return choice, choice.leaderboard.frame().set_index("model")


CLOSE = {"linear": 0.895, "tree": 0.8, "lightgbm": 0.9, "xgboost": 0.899, "catboost": 0.898}


def test_the_leaders_go_on_and_only_a_clear_loser_is_called_one():
    choice, board = scripted(CLOSE)
    assert board.folds.to_dict() == {"lightgbm": 5, "xgboost": 5, "linear": 5, "catboost": 2, "tree": 2, "baseline": 5}
    assert list(board.index) == ["lightgbm", "xgboost", "linear", "catboost", "tree", "baseline"]
    assert board.within_noise[board.dropped].to_dict() == {"catboost": True, "tree": False}
    assert "Dropped after 2 of the 5 folds: catboost and tree." in choice.leaderboard.notes[0]
    assert "2, then dropped" in tables.candidates(choice.leaderboard).rows[3]


def test_work_limits_the_finalists_but_never_the_leader_or_a_model_that_the_user_set_up(monkeypatch):
    monkeypatch.setattr(racing, "MAX_WORK", 1)
    board = scripted(CLOSE, exempt=["catboost", "tree"])[1]
    assert set(board.index[board.dropped]) == {"xgboost", "tree"}


def test_when_every_finalist_fails_later_the_next_best_goes_on():
    choice, board = scripted({"linear": 0.9, "tree": 0.8}, failing=[("linear", 0)])
    assert (choice.winner.name, board.folds["tree"]) == ("tree", 5)
    assert [found.code for found in choice.findings] == ["candidate_failed"]


def test_a_candidate_that_leads_on_one_fold_is_not_clearly_behind():
    leader = [FoldScore(0.9, influence=np.zeros(3))] * 2
    far_behind, ahead = (replace(leader[0], score=score) for score in (0.5, 0.91))
    assert is_clearly_behind([far_behind, far_behind], leader, 1)
    assert not is_clearly_behind([far_behind, ahead], leader, 1)
    assert not is_clearly_behind([far_behind, far_behind], leader, -1)


@pytest.mark.parametrize(("split_by", "heat"), [({}, [4]), ({"time": "day"}, [3, 4])])
def test_one_fold_is_a_heat_only_if_it_is_large_and_random(split_by, heat):
    sides = prepared(loans(12_000).assign(day=np.arange(12_000) // 10), split=split_by)[1]
    assert list(racing.Race([], folds_of(sides, 10**6), AUC, list).heat) == heat


@pytest.mark.parametrize("race", [True, False])
def test_the_race_can_be_turned_off(race):
    board = selected(loans(), models=["linear", STUMP], race=race)[0].leaderboard.frame()
    assert board.folds.tolist() == [5, 2 if race else 5, 5]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_finalist_is_scored_with_the_same_rounds_on_every_fold_and_refitted_with_more(name):
    choice, fold_models, folds = selected(loans(600), models=[name])
    key = ROUNDS[name][0]
    (rounds,) = {model[-1].get_params()[key] for model in fold_models}
    assert choice.winner.params[key] == pytest.approx(1.1 * rounds, abs=2)
    for fold, model in enumerate(fold_models):
        rows = folds.sides(fold)[1]
        expected = roc_auc_score(rows.y, model.predict_proba(rows.X)[:, 1])
        assert choice.leaderboard.scores[0, fold] == pytest.approx(expected)


def test_only_a_booster_without_parameters_gets_the_portfolio():
    own = {"name": "xgboost", "params": {"max_depth": 2}}
    candidates = named("linear", "lightgbm", own)
    found = with_portfolio(candidates, 1000)
    assert [one.params.get("num_leaves") for one in found[2:4]] == [4, 24]
    assert [*found[:2], *found[4:]] == [*candidates[:2], candidates[3]]
    assert with_portfolio(candidates, 100) == candidates


def test_cores_and_resuming_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path))
    one_core, four_cores, no_core = Runner(), Runner(), Runner()
    one_core.cores, four_cores.cores, no_core.cores = 1, 4, 0  # the last would fail at any fit
    first, *others = (
        selected(loans(600), runner, saved, models=[STUMP, "lightgbm"])[0]
        for runner, saved in ((one_core, None), (four_cores, True), (no_core, True))
    )
    for other in others:
        assert other.winner == first.winner
        np.testing.assert_array_equal(other.leaderboard.scores, first.leaderboard.scores)
