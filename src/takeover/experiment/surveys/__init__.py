"""Questionnaires and their stored answers."""
