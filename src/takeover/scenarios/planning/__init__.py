"""Places hazards and traffic on a map before a drive."""
