"""Chooses an ensemble on the OOF bank, under the cap."""
