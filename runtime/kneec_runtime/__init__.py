"""What runs on Kaggle: the plan, the readers, the models, the lanes and the blend."""
