"""The baselines that each model is compared with."""
