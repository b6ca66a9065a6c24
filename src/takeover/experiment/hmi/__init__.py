"""The driver's display, sounds and takeover cues."""
