"""Loads the members' checkpoints, and runs their encoders and heads to turn arrays into probabilities."""
