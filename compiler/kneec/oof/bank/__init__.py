"""Reads OOF tables, reference labels and folds, and aligns them by study. The aligned set is the bank."""
