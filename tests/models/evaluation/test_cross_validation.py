import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from support.paths import DATA_DIRECTORY
from support.wrist_motion import read_wrist_windows
from takeover.common.errors import TakeoverError
from takeover.models import cross_validate
from takeover.models.registry import BASELINES, MODELS

LEARNERS = [*MODELS, *(name for name, spec in BASELINES.items() if spec.kind != "dummy")]


@pytest.mark.parametrize("learner", LEARNERS)
def test_learner_separates_distinct_classes_in_an_unseen_lab(learner):
    rng = np.random.default_rng(0)
    is_fast = np.arange(240) % 2 == 1
    participants = np.arange(240) // 20
    phases = np.arange(40) * np.where(is_fast, 1.2, 0.4)[:, None] + rng.uniform(0, 6, (240, 1))
    signals = {
        "ecg": np.sin(phases)[..., None] + rng.normal(0, 0.1, (240, 40, 1)),
        "eda": rng.normal(is_fast[:, None], 1, (240, 40)),
    }
    options = {"rate_hz": 20, "labs": participants % 2, "preset": "short", "epochs": 8, "learning_rate": 0.01}
    table = cross_validate(learner, signals, np.where(is_fast, "fast", "slow"), participants, **options)
    assert (table["fold"] == participants % 2 + 1).all()
    assert (table["prediction"] == table["label"]).mean() > 0.9


@pytest.mark.parametrize("learner", ["must", "drowsydg", "deeptake", "logistic_regression"])
def test_learner_trains_on_one_participant_without_validation_data(learner):
    labels = np.arange(80) % 2 == 1
    signals = {"eda": np.random.default_rng(0).normal(3 * labels[:, None], 1, (80, 40))}
    participants = np.arange(80) // 40
    table = cross_validate(learner, signals, labels, participants, rate_hz=20, folds=2, preset="short", epochs=40)
    assert (table["prediction"] == table["label"]).mean() > 0.8


def make_feature_table():
    """`score` is -5 + 2 * speed + 3 * (road is wet) + noise with an SD of 0.3. Its own SD is 2.5."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.arange(400) // 20, "speed": rng.normal(size=400)}, np.arange(400)[::-1])
    table["road"] = rng.choice(["dry", "wet"], 400)
    table["score"] = -5 + 2 * table["speed"] + 3 * (table["road"] == "wet") + rng.normal(0, 0.3, 400)
    table["age"] = pd.array(rng.choice([20, 30, None], 400), "Int64")
    table["glasses"] = pd.Categorical(rng.choice(["yes", "no", None], 400))
    table["unused"] = np.nan
    return table


@pytest.mark.parametrize("learner", ["must", "deeptake", "gradient_boosting"])
def test_feature_table_predicts_a_negative_continuous_target(learner):
    table = make_feature_table()
    expected_scores = table["score"].copy()
    table["score"] = table["score"].where(table.index % 40 > 0)
    result = cross_validate(learner, table, "score", "subject", folds=2, epochs=25)
    assert result.index.equals(table.index)
    assert (result.groupby("participant")["fold"].nunique() == 1).all()
    assert np.sqrt(((result["prediction"] - expected_scores) ** 2).mean()) < 0.8
    if learner != "gradient_boosting":
        assert 0.8 < expected_scores.between(result["prediction_from"], result["prediction_to"]).mean() < 0.99


@pytest.mark.parametrize("learner", ["logistic_regression", "svm"])
def test_feature_table_predicts_classes_of_which_one_has_a_single_row(learner):
    table = make_feature_table()
    table.loc[0, "road"] = "icy"
    result = cross_validate(learner, table, "road", "subject", folds=2)
    assert (result["prediction"] == table["road"]).mean() > 0.9


@pytest.mark.slow
@pytest.mark.real_data
def test_must_classifies_real_wrist_activities():
    windows, activities, subjects = read_wrist_windows(DATA_DIRECTORY.glob("wrist_imu/*.npz"))
    table = cross_validate("must", {"imu": windows}, activities, subjects, rate_hz=20, folds=4)
    assert (table.groupby("participant")["fold"].nunique() == 1).all()
    assert balanced_accuracy_score(activities, table["prediction"]) > 0.84


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": "musst"}, "Did you mean 'must'"),
        ({"preset": "tiny"}, "No preset of must is called tiny"),
        ({"signals": {"imu": np.zeros((5, 20, 6))}}, r"signals\['imu'\] must have shape .* got \(5, 20, 6\)"),
        ({"signals": {"imu": np.zeros((6, 7, 6))}}, "8 or more samples, got 7"),
        ({"signals": {"imu": np.zeros((6, 20)), "ppg": np.zeros((6, 30))}}, "same sample count"),
        ({"signals": {"hrv": np.zeros((6, 20))}}, "'hrv' cannot be a key of signals"),
        ({"labels": [1] * 6}, "labels must have 2 to 100 distinct values, got 1"),
        ({"participants": [1] * 6}, "participants must have 2 or more distinct values, got 1"),
        ({"labs": ["a", "b"]}, r"labs must have shape \(6,\)"),
        ({"labs": list("AAaaBB")}, r"labs has values .* \['A', 'a'\]"),
        ({"participants": [np.nan, *"aabbc"]}, "participants has 1 missing value"),
        ({"rate_hz": 0}, "rate_hz must be positive, got 0"),
        ({"rate_hz": None}, "rate_hz must be positive, got None"),
        ({"signals": np.zeros((6, 20, 6))}, r"feature table must have shape \(6, features\)"),
        ({"signals": pd.DataFrame({"y": [0, 1] * 3})}, "column 'y' equals labels"),
        ({"signals": pd.DataFrame({"load": range(6)}), "labels": "lod"}, "Did you mean 'load'"),
        ({"signals": pd.DataFrame({"x": range(6)}), "labels": pd.Series([0, 1] * 3)[::-1]}, "in another order"),
        ({"signals": pd.DataFrame({"x": ["1", "2", "3", "4,5", "5", "6"]})}, "mostly numeric, but row 3 has '4,5'"),
        ({"signals": pd.DataFrame({"x": pd.date_range("2026", periods=6)})}, "Convert it to seconds"),
        ({"labels": [0.5, 1, 2, 3, 4, np.inf]}, "1 infinite value"),
        ({"labels": list("abcabc"), "continuous": True}, "Continuous labels must be numbers"),
        ({"labels": range(30), "participants": range(30)}, "30 distinct values in 30 rows.*continuous=True"),
        ({"model": "cogformer", "labels": np.arange(6) / 4}, "cogformer only classifies signals"),
        ({"model": "svm", "labels": np.arange(6) / 4}, "svm only classifies"),
        ({"folds": 1}, "folds must be 2 or more, got 1"),
        ({"center_weight": 0}, "Did you mean 'centre_weight'"),
        ({"epochs": "many"}, "epochs: .* got 'many'"),
    ],
)
def test_error_names_the_invalid_argument(overrides, message):
    arguments = {
        "model": "must",
        "signals": {"imu": np.zeros((6, 20, 6))},
        "labels": [0, 1] * 3,
        "participants": range(6),
        "rate_hz": 20,
    }
    with pytest.raises(TakeoverError, match=message):
        cross_validate(**arguments | overrides)


def test_spaces_around_a_participant_or_a_label_change_nothing():
    table = make_feature_table().drop(columns="score").reset_index(drop=True)
    table["subject"] = "P" + table["subject"].astype(str)
    typed = table.copy()
    typed.loc[::3, ["subject", "road"]] += " "
    expected, actual = (cross_validate("logistic_regression", rows, "road", "subject") for rows in (table, typed))
    pd.testing.assert_frame_equal(actual, expected)


def test_blank_cell_leaves_a_target_continuous():
    table = make_feature_table()
    table["score"] = (table["score"] // 2 + 0.5).where(table.index > 0)
    expected, actual = (
        cross_validate("gradient_boosting", pd.read_csv(io.StringIO(text)), "score", "subject", folds=2)
        for text in (table.to_csv(index=False), table.to_csv(index=False, na_rep=" "))
    )
    assert "prediction_from" in actual
    pd.testing.assert_frame_equal(actual, expected)


def test_list_of_text_and_numbers_has_one_value_per_name():
    labels = [1, "1", 2, "2", np.nan] * 8
    result = cross_validate("logistic_regression", np.eye(40), labels, [7, "7", 8, "8"] * 10)
    assert list(result.filter(like="p_")) == ["p_1", "p_2"]
    assert result["label"].isna().sum() == 8
    assert result["participant"].nunique() == 2


def test_source_column_of_transformed_labels_is_rejected():
    table = make_feature_table()
    with pytest.raises(TakeoverError, match="derives from the column 'score'"):
        cross_validate("gradient_boosting", table, table["score"] > -3, "subject")


def test_participants_without_labels_are_not_used_for_validation():
    table = make_feature_table()
    table["score"] = table["score"].where(table["subject"] < 4)
    result = cross_validate("must", table, "score", "subject", preset="short")
    assert result["prediction_from"].notna().all()


def test_participant_in_two_labs_gets_a_warning(caplog):
    table = make_feature_table()
    cross_validate("gradient_boosting", table, "score", "subject", labs=np.arange(400) < 210)
    assert "1 name(s) in participants occur in several labs" in caplog.text


def test_missing_lab_is_rejected():
    table = make_feature_table()
    with pytest.raises(TakeoverError, match="labs has 1 missing value"):
        cross_validate("gradient_boosting", table, "score", "subject", labs=[np.nan, *table["subject"].iloc[1:] % 2])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Unnamed: 0": np.arange(400)}, "saved row index"),
        ({"Unnamed: 0.1": np.arange(400)}, "saved row index"),
        ({"score": [0, 1, 1, np.nan] * 100, "slow": [False, True, True, False] * 100}, "'slow' equals labels"),
        ({"score": [0.5, 1.5] + [np.nan] * 398}, "missing for all training participants"),
        ({"subject": np.repeat(["P01", "p01", "P02", "P03"], 100)}, r"in case or in zeros: \['P01', 'p01'\]"),
        ({"subject": [1, "01", 2, 10] * 100}, r"participants has values .* \['01', '1'\]"),
        ({"subject": [1.0, "1", 2, 10] * 100}, r"participants has values .* \['1', '1.0'\]"),
        ({"score": ["slow", "Slow", "fast", "fast"] * 100}, r"labels has values .* \['Slow', 'slow'\]"),
        ({"score": ["1", "2", "-", "3"] * 100}, "labels has '-' at position 2"),
        ({"score": ["1,5", "2,5"] * 200}, "labels has '1,5' at position 0"),
        ({"score": [1, 2, 3, np.inf] * 100}, "100 infinite value"),
        ({"score": np.arange(400) % 60}, "pass continuous=True. If they are classes, pass continuous=False"),
    ],
)
def test_table_that_would_give_a_misleading_score_is_rejected(columns, message):
    with pytest.raises(TakeoverError, match=message):
        cross_validate("gradient_boosting", make_feature_table().assign(**columns), "score", "subject")


def test_network_uses_a_feature_with_a_tiny_unit():
    table = make_feature_table()
    result = cross_validate("must", table.assign(speed=1e-12 * table["speed"]), "score", "subject", folds=2)
    assert (result["prediction"] - result["label"]).std() < 0.6
