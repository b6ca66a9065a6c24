from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from support.simulated_trials import make_balanced_table, plan_default_design
from takeover.analysis.statistics.hypothesis_tests import MISSING_CELLS_NOTE, MixedModelAnalysis
from takeover.analysis.statistics.power import Assumptions, simulate_events


@pytest.fixture(scope="module")
def events():
    return simulate_events(plan_default_design(), Assumptions(1), np.random.default_rng(0))


@pytest.fixture
def paired_values():
    """(12 participants, 2 levels), with an offset that would expose a loss of precision."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(12, 2)) + 2 * rng.normal(size=(12, 1)) + 1e6


@pytest.fixture
def paired_table(paired_values):
    return pd.DataFrame(product(range(12), "ab"), columns=["participant", "x"]).assign(y=paired_values.ravel())


@pytest.fixture
def empty_cell_analysis(events):
    rows = events.query("ndrt != 'video' or hazard_type != 'vehicle'")
    return MixedModelAnalysis(rows, "outcome", ["ndrt", "hazard_type"], interactions=True)


def assert_not_tested(analysis, term, note):
    result = analysis.test_term_with_effect_size(term)
    assert result.note == note
    assert np.isnan([result.p, result.anova_p]).all()


def test_two_levels_within_participants_equal_paired_t_test(paired_table, paired_values):
    contrast = MixedModelAnalysis(paired_table, "y", ["x"]).estimate_contrasts("x").iloc[0]
    expected = stats.ttest_rel(paired_values[:, 1], paired_values[:, 0])
    actual = contrast[["df", "p", "ci_low", "ci_high"]].astype(float)
    np.testing.assert_allclose(actual, [11, expected.pvalue, *expected.confidence_interval()], rtol=1e-4)


def test_two_levels_between_participants_equal_independent_t_test(paired_table, paired_values):
    result = MixedModelAnalysis(paired_table.assign(participant=range(24)), "y", ["x"]).test_term("x")
    assert result.p == pytest.approx(stats.ttest_ind(*paired_values.T).pvalue)


def test_marginal_means_of_balanced_table_equal_raw_means(paired_table, paired_values):
    means = MixedModelAnalysis(paired_table, "y", ["x"]).estimate_marginal_means("x")
    np.testing.assert_allclose(means["estimate"], paired_values.mean(axis=0), rtol=0, atol=1e-6)


def test_one_way_anova_equals_scipy(events):
    result = MixedModelAnalysis(events, "outcome", ["ndrt"]).test_term_with_effect_size("ndrt")
    groups = [outcomes for _, outcomes in events.groupby("ndrt")["outcome"]]
    expected = stats.f_oneway(*groups)
    np.testing.assert_allclose(
        [result.anova_f, result.anova_df_effect, result.anova_df_error, result.anova_p],
        [expected.statistic, len(groups) - 1, len(events) - len(groups), expected.pvalue],
    )


def test_duplicate_factors_are_confounded_with_each_other(events):
    table = events.assign(duplicate=events["ndrt"] + "!")
    analysis = MixedModelAnalysis(table, "outcome", ["ndrt", "duplicate", "hazard_type"])
    assert_not_tested(analysis, "ndrt", "confounded with duplicate")
    assert_not_tested(analysis, "duplicate", "confounded with ndrt")
    assert analysis.test_term("hazard_type").note == ""
    assert analysis.estimate_coefficients()["p"].notna().tolist() == [True, False, False, False, False, True, True]


def test_empty_cell_reduces_degrees_of_freedom_of_interaction(empty_cell_analysis):
    result = empty_cell_analysis.test_term("ndrt", "hazard_type")
    assert result.df_effect == 3  # 4 with every cell
    assert MISSING_CELLS_NOTE in result.note


def test_contrasts_that_need_empty_cell_are_not_tested(empty_cell_analysis):
    contrasts = empty_cell_analysis.estimate_contrasts("ndrt").query("level == 'video'")
    assert contrasts["p"].isna().all()
    assert set(contrasts["note"]) == {MISSING_CELLS_NOTE}


def test_factors_observed_only_on_diagonal_are_confounded(events):
    diagonal = events[pd.factorize(events["ndrt"])[0] == pd.factorize(events["hazard_type"])[0]]
    analysis = MixedModelAnalysis(diagonal, "outcome", ["ndrt", "hazard_type"], interactions=True)
    assert_not_tested(analysis, "ndrt", "confounded with hazard_type")


def test_random_term_spanned_by_two_factors_confounds_both():
    """With one scenario per cell, an effect of task or cue is also a difference between scenarios."""
    table = make_balanced_table(np.random.default_rng(0), (1, 0, 1))
    table["cue"] = np.where(table["repeat"] < 3, "beep", "text")
    table["scenario"] = table["task"] + table["cue"]
    analysis = MixedModelAnalysis(
        table, "y", ["task", "cue"], covariates=["repeat"], random_terms=[("scenario",)], interactions=True
    )
    assert_not_tested(analysis, "task", "confounded with scenario")
    assert_not_tested(analysis, "cue", "confounded with scenario")
    assert analysis.test_term("repeat").note == ""


def test_factor_with_one_level_that_is_not_sparse_is_not_tested():
    table = make_balanced_table(np.random.default_rng(0), (1, 0, 1), tasks=("phone",))
    table.loc[0, "task"] = "none"
    analysis = MixedModelAnalysis(table, "y", ["task"])
    assert_not_tested(analysis, "task", "too few cases: task none has 1 row(s) of 1 participant(s)")


@pytest.mark.parametrize("sparse_level", ["a_first", "z_last"])
@pytest.mark.parametrize("interactions", [False, True])
class TestSparseLevel:
    """A level with one row is fitted exactly, so every other result equals that of the table without the row."""

    @pytest.fixture
    def analyses(self, sparse_level, interactions):
        table = make_balanced_table(np.random.default_rng(0), (1, 0, 1), 10, ("drink", "phone", "video"), 4)
        table["cue"] = np.where(table["repeat"] < 2, "beep", "text")
        table.loc[0, "task"] = sparse_level
        return [
            MixedModelAnalysis(rows, "y", ["task", "cue"], interactions=interactions) for rows in (table, table[1:])
        ]

    def test_f_tests_leave_it_out(self, analyses, sparse_level, interactions):
        for term in analyses[0].design.terms[1:]:
            actual, expected = (analysis.test_term_with_effect_size(*term) for analysis in analyses)
            assert (f"task {sparse_level} has 1 row(s)" in actual.note) == (interactions or term == ("task",))
            for name in ("f", "df_effect", "df_error", "p"):
                assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-4)

    def test_one_way_anova_leaves_it_out(self, analyses):
        actual, expected = (analysis.test_term_with_effect_size("task") for analysis in analyses)
        assert actual.anova_f == pytest.approx(expected.anova_f)

    def test_only_its_contrasts_lose_their_p_values(self, analyses, sparse_level):
        actual, expected = (analysis.estimate_contrasts("task") for analysis in analyses)
        sparse_mask = (actual[["level", "against"]] == sparse_level).any(axis=1)
        assert actual.loc[sparse_mask, "p"].isna().tolist() == [True] * 3
        np.testing.assert_allclose(actual.loc[~sparse_mask, "p_holm"], expected["p_holm"], rtol=1e-4)

    def test_means_of_other_factor_leave_it_out(self, analyses):
        actual, expected = (analysis.estimate_marginal_means("cue")["estimate"] for analysis in analyses)
        np.testing.assert_allclose(actual, expected, atol=1e-6)
