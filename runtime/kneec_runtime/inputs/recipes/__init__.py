"""The built-in recipes. Each is a file, named as in the catalog, with `read(study, settings) -> Volume`."""
