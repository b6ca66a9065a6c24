"""The study's report: one self-contained page, with each figure and table also as a file."""
