"""Downloads what a run on Kaggle wrote, and compares its receipt with the plan."""
