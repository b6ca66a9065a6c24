"""The lab's hardware: screen, controls and sound, their calibration, and the preflight checks."""
