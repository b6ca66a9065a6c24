"""The rows of `benchmarks.run`: each feature through its command, its function and its page."""
