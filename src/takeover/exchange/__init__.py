"""Imports other labs' sessions, and exports a study as BIDS."""
