from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats

from support.simulated_trials import plan_design
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import TRAITS
from takeover.analysis.report.formatting import format_number
from takeover.analysis.report.sections.individuals import write_individual_differences
from takeover.analysis.statistics.factor_design import FactorDesign

PARTICIPANT_COUNT = 16


def test_moderation_coefficient_equals_least_squares(tmp_path):
    rng = np.random.default_rng(0)
    trials = plan_design(6, 2, PARTICIPANT_COUNT)
    measures = ["tot_s", "min_act_s", "valence_before", "valence_on", "arousal_before", "arousal_on"]
    trials[measures] = rng.uniform(1, 9, (len(trials), len(measures)))
    answers = rng.normal(size=(PARTICIPANT_COUNT, len(TRAITS) + 1))
    participants = pd.DataFrame(answers, columns=[*TRAITS, "age"]).rename_axis("participant")
    data = SimpleNamespace(
        main_takeover_trials=trials,
        design=FactorDesign(),
        time_origin="TOR",
        participants=participants.assign(gender=None, age_group=None),
    )
    builder = ReportBuilder(tmp_path, is_synthetic=True)

    write_individual_differences(builder, data)

    groups = trials.groupby("participant")
    alignment = [-stats.spearmanr(rows["arousal_before"], rows["tot_s"]).statistic for _, rows in groups]
    stress, confidence = stats.zscore(participants[["stress", "confidence"]].to_numpy(), ddof=1).T
    design = np.c_[np.ones(PARTICIPANT_COUNT), stress, confidence, stress * confidence]
    expected = np.linalg.lstsq(design, alignment)[0][-1]
    assert any(f"their product: b = {format_number(expected)} [" in block.text for block in builder.blocks)
