"""A software renderer for the built-in world, and for replaying any recording."""
