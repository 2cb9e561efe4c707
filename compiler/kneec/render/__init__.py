"""Turns a Plan into the build folder that is pushed to Kaggle."""
