"""Calibration, prediction and whole jobs: what the commands and the Python functions both do."""
