import numpy as np
import pandas as pd
import pytest

from support.paths import DATA_DIRECTORY
from support.processes import run_cli


@pytest.mark.real_data
def test_stats_command_matches_lmer_on_real_takeovers(tmp_path):
    table = DATA_DIRECTORY / "takeovers" / "leeds_nback.csv"
    output = tmp_path / "out.csv"
    result = run_cli("stats", table, "--outcome", "rt", "--factor", "n_back", "--participant", "ppid", "-o", output)
    assert "311 rows of 41 participants" in result.stdout
    coefficients = pd.read_csv(output)
    assert list(coefficients)[:5] == ["term", "estimate", "se", "df", "p"]
    assert coefficients["term"].tolist() == ["intercept", "n_back TRUE"]
    expected_estimates = [[1.315373, 0.049719], [-0.049575, 0.040123]]
    np.testing.assert_allclose(coefficients[["estimate", "se"]], expected_estimates, atol=2e-6)
    np.testing.assert_allclose(coefficients[["df", "p"]], [[51.86, 8.8e-32], [269.51, 0.21769]], rtol=5e-3)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out-variation.csv")["sd"], [0.261270, 0.350630], atol=2e-6)
    anova = pd.read_csv(tmp_path / "out-tests.csv").filter(like="anova").iloc[0]
    np.testing.assert_allclose(anova, [0.58429, 1, 309, 0.44522], atol=1e-5)
