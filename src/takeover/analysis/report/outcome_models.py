"""Fits the model of each outcome that the report tests, and corrects each family of tests for their number."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from takeover.analysis.report.data import ReportData
from takeover.analysis.report.measures import ReportedMeasure, get_reported_measure, list_tested_measures
from takeover.analysis.statistics.design_matrix import Term
from takeover.analysis.statistics.factor_design import FactorDesign
from takeover.analysis.statistics.hypothesis_tests import MixedModelAnalysis, SizedFTest
from takeover.analysis.statistics.significance import adjust_holm
from takeover.analysis.statistics.takeover_model import fit_takeover_model
from takeover.labeling.measures.kinematics import VEHICLE_MEASURE_NAMES

POSITION_TERM = ("trial",)
RESPONSE_TIME_COLUMN = "response_time_s"
NO_ALARM_COLUMNS = ("response_censored", "tlc_at_takeover_s")  # added to the default outcomes
# These count from the first stage of the request. Only TOT has a column that counts from the TOR.
MIXED_STAGE_COLUMNS: dict[str, str | None] = {"tot_s": "tot_from_tor_s"} | dict.fromkeys(
    ("eyes_on_road_s", "eyes_on_hazard_s", "eyes_on_mirror_s", "hands_on_s")
)


class OutcomeModel(NamedTuple):
    """A model of one measure, with the tests that the report shows of it."""

    measure: ReportedMeasure
    analysis: MixedModelAnalysis
    tests: dict[Term, SizedFTest]

    @property
    def factors(self) -> list[str]:
        return [term[0] for term in self.tests if len(term) == 1 and term != POSITION_TERM]

    def is_tested(self, *term: str) -> bool:
        return term in self.tests and bool(np.isfinite(self.tests[term].p))


def fit_performance_models(data: ReportData) -> list[OutcomeModel]:
    """Return the models of the trials that had a TOR."""
    models = []
    for measure in list_performance_measures(data):
        trials = data.takeover_trials if measure.reporting.needs_takeover else data.analyzable_trials
        models += fit_outcome_models([measure], trials, data.design)
    return models


def fit_no_alarm_models(data: ReportData) -> list[OutcomeModel]:
    """Return the models of `data.no_alarm_comparison_trials`, non-responses included."""
    return fit_outcome_models(list_no_alarm_measures(data), data.no_alarm_comparison_trials, data.design)


def fit_outcome_models(
    measures: Iterable[ReportedMeasure], trials: pd.DataFrame, design: FactorDesign
) -> list[OutcomeModel]:
    """Return the model of each of `measures` that has a value in `trials`."""
    models = []
    for measure in measures:
        rows = measure.assign_outcome(trials)
        if rows[measure.outcome_name].isna().all():
            continue
        analysis = fit_takeover_model(
            rows, measure.outcome_name, design, binary=measure.is_binary, censored=measure.reporting.censored_by
        )
        main_effects: list[Term] = [(name,) for name in analysis.predictors]
        terms = sorted([*main_effects, *design.list_interactions(analysis.predictors)], key=POSITION_TERM.__eq__)
        models.append(
            OutcomeModel(measure, analysis, {term: analysis.test_term_with_effect_size(*term) for term in terms})
        )
    return models


def tabulate_tests(models: Sequence[OutcomeModel]) -> pd.DataFrame:
    """Return a row per test, in the order of `models`: `outcome`, the fields of `SizedFTest`, and `p_holm`.

    The family of Holm's correction is every test of a factor or an interaction. The trend over trials is not in it.
    """
    tests = [(model.measure.outcome_name, term, test) for model in models for term, test in model.tests.items()]
    table = pd.DataFrame([(outcome, *test) for outcome, _, test in tests], columns=["outcome", *SizedFTest._fields])
    family = np.array([np.nan if term == POSITION_TERM else test.p for _, term, test in tests])
    return table.assign(p_holm=adjust_holm(family))


def tabulate_contrasts(model: OutcomeModel) -> list[pd.DataFrame]:
    """Return the pairwise contrasts of each tested factor, with the column `outcome` added."""
    factors = filter(model.is_tested, model.factors)
    return [model.analysis.estimate_contrasts(name).assign(outcome=model.measure.outcome_name) for name in factors]


def list_no_alarm_measures(data: ReportData) -> list[ReportedMeasure]:
    """The censored response time replaces TOT."""
    columns = [measure.column for measure in list_performance_measures(data)]
    if data.settings.outcomes is None:
        columns = ["tot_s", *NO_ALARM_COLUMNS, *columns]
    columns = [RESPONSE_TIME_COLUMN if column == "tot_s" else column for column in columns]
    return list(map(get_reported_measure, dict.fromkeys(columns)))


def list_performance_measures(data: ReportData) -> list[ReportedMeasure]:
    if data.settings.outcomes is None:
        columns = (_get_comparable_column(measure.column, data) for measure in list_tested_measures("performance"))
        return [get_reported_measure(column) for column in columns if column]
    # Sleepiness and ratings have their own sections.
    measures = list(map(get_reported_measure, data.settings.outcomes))
    return [measure for measure in measures if measure.reporting.test_section in (None, "performance")]


def _get_comparable_column(column: str, data: ReportData) -> str | None:
    """Return the default outcome that replaces `column` if the design changes its meaning, or None to omit it."""
    trials = data.hazard_trials
    if column in MIXED_STAGE_COLUMNS and data.has_mixed_stages:
        return MIXED_STAGE_COLUMNS[column]
    if column == "collision" and trials["automation_assisted"].any():  # The automation prevents late drivers' ones.
        return "collision_or_assisted"
    if column in VEHICLE_MEASURE_NAMES and (trials["lane_centring_s"] > 0).any():  # `column` omits that time.
        return f"vehicle_{column}"
    return column
