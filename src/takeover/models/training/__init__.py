"""Fits models to folds and to a whole study."""
