"""Scores, cross-validation and sweeps."""
