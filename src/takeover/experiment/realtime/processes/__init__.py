"""The entry point of each process of a real-time run."""
