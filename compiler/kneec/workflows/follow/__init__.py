"""Follows a pushed kernel until Kaggle has finished with it."""
