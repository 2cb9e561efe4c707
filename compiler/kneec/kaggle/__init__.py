"""Calls Kaggle's API to sign in, push kernels, upload datasets and download files."""
