"""Estimates the minutes and the memory that a plan needs on Kaggle."""
