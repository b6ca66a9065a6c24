"""Fakes, synthetic data and procedures that the tests and the benchmarks share."""
