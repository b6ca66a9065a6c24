"""Imports sessions that other programs recorded."""
