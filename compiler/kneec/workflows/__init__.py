"""The commands that act: they run a kernel, call Kaggle or write project files."""
