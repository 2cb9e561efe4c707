"""How good an ensemble is on the OOF bank, and why."""
