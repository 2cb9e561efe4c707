"""Reads out-of-fold (OOF) predictions, scores ensembles on them, and selects an ensemble."""
