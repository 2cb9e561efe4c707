"""The Kaggle client: signing in, kernels, datasets and downloads."""
