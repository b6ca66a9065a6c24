"""Counterbalancing and the schedule of trials."""
