"""Moves the planned hazards and traffic during a drive."""
