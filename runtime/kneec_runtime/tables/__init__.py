"""Reads CSV, Parquet and NPZ tables for the compiler, the kernel and training. It does not need torch."""
