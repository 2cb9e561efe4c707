"""The work of the commands that run a kernel, call Kaggle or write project files."""
