"""Loads, exports and runs trained models."""
