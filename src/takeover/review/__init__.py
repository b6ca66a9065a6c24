"""The cued-recall review, in which a participant rates each phase of each takeover from its video."""
