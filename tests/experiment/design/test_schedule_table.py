"""The schedule table of `takeover design`, and the balance that `takeover check` reports."""

from itertools import product

import pandas as pd
import pytest

from support.studies import make_study
from takeover import workflows
from takeover.cli import app
from takeover.common.errors import TakeoverError
from takeover.experiment.design.schedule_table import check_balance
from takeover.workflows.context import open_study

HIGHWAY_STUDY = {
    "scenarios": {"hazards": {name: {"hazard": "accident-v1"} for name in "abcd"}},
    "experiment": {
        "ndrts": {"surt": "Please do the SuRT", "none": "Please watch the road"},
        "conditions": {"tb5": {"lead_s": 5}, "tb7": {"lead_s": 7}},
        "protocol": [{"step": "drive"}],
    },
}


@pytest.mark.parametrize("order", ["counterbalanced", "paper"])
def test_protocol_can_mix_blocks_with_ordinary_drives(tmp_path, order):
    protocol = [
        {"step": "drive", "name": "warm_up", "scenarios": ["01_parked_door", "06_no_yield", "09_trash_bin"]},
        {"step": "drive", "name": "block", "scenarios": ["02_red_light", "07_accident"], "each_ndrt": True},
    ]
    experiment = {"order": order, "protocol": protocol, "conditions": HIGHWAY_STUDY["experiment"]["conditions"]}
    make_study(tmp_path, experiment=experiment)
    table, balance, _ = workflows.design(tmp_path, workflows.design(tmp_path, 1).cycle_length)
    assert set(table.groupby(["design_index", "ndrt"]).size()) == {2}
    spreads = balance[balance["against"] != "predecessor"].groupby("factor")["spread"].max()
    assert spreads["condition"] == 0
    assert (spreads["ndrt"] == 0) == (order == "counterbalanced")


def test_design_command_writes_a_balanced_schedule_without_a_map(tmp_path, capsys):
    experiment = HIGHWAY_STUDY["experiment"] | {"groups": {"cabin": ["cold", "warm"]}}
    make_study(tmp_path, scenarios=HIGHWAY_STUDY["scenarios"], experiment=experiment, simulation={"map": "no.xodr"})
    app(["design", str(tmp_path), "--participants", "48", "-o", str(tmp_path / "design.csv")], standalone_mode=False)
    table = pd.read_csv(tmp_path / "design.csv")
    assert list(table) == ["design_index", "drive", "trial", "scenario", "ndrt", "condition", "group_cabin"]
    assert table["design_index"].unique().tolist() == list(range(48))
    for factor, against in product(("ndrt", "condition", "group_cabin"), ("trial", "scenario")):
        assert pd.crosstab(table[factor], table[against]).to_numpy().tolist() == [[24] * 4] * 2
    assert ["ndrt", "position", "0", "False"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_design_rejects_zero_participants(tmp_path):
    with pytest.raises(TakeoverError, match="participants must be between 1 and 10,000, got 0"):
        workflows.design(make_study(tmp_path), 0)


def test_check_balance_accepts_a_counterbalanced_design(tmp_path):
    needs_attention, [sentence] = check_balance(open_study(make_study(tmp_path, **HIGHWAY_STUDY)).session_config)
    assert not needs_attention
    assert sentence.startswith("With 16 participant(s): Exactly balanced: scenario against position, predecessor; ndrt")


def test_check_balance_flags_the_paper_order(tmp_path):
    make_study(tmp_path, experiment={"order": "paper"})
    needs_attention, [sentence] = check_balance(open_study(tmp_path).session_config)
    assert needs_attention
    assert "ndrt with position, scenario" in sentence


def test_protocol_without_trials_has_nothing_to_balance(tmp_path):
    make_study(tmp_path, experiment={"protocol": [{"step": "practice"}]})
    assert check_balance(open_study(tmp_path).session_config) == (False, ["With 1 participant(s): No factor varies."])
    with pytest.raises(TakeoverError, match="no step has trials"):
        workflows.design(tmp_path, 4)
