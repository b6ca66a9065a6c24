"""How often a cross-validated score's interval excludes chance, when the labels are independent of the features."""

from support.score_intervals import measure_false_positive_rates
from takeover.models.registry import BASELINES

STUDY_COUNT = 500

if __name__ == "__main__":
    for name in ("logistic_regression", "gradient_boosting"):
        rates = measure_false_positive_rates(BASELINES[name].implementation, STUDY_COUNT)
        print(name, rates.to_string(), sep="\n", flush=True)
