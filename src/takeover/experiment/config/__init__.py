"""The `experiment` section of study.yaml, and the validated configuration of a session."""
