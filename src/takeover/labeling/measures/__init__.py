"""The measures of one takeover, which are the columns of events.csv."""
