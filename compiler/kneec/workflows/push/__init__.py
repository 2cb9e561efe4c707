"""Checks a build, uploads its files and sends its kernel to Kaggle."""
