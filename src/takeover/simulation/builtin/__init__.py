"""The built-in simulator, which needs no GPU."""
