"""Scores ensembles on the OOF bank, and measures what each family contributes."""
