"""The study directory, its settings and locks, and the reading and writing of tables."""
