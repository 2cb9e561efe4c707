"""Creates a new project for `kneec init`."""
