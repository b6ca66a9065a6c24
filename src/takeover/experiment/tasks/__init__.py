"""Non-driving-related tasks (NDRTs)."""
