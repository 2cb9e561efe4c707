"""Compile a YAML ensemble into a validated, costed Kaggle kernel."""
