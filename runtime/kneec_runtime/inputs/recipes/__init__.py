"""One file for each recipe, named as in the catalog, with a function `read(study, settings) -> Volume`."""
