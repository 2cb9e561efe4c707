"""Runs a plan on this machine, and makes the plans for rehearsals, OOF runs and calibration."""
