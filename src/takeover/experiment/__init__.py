"""Protocols, the session loop, the driver's display and controls, and virtual participants."""
