"""The experimenter's console and the participant's tablet page."""
