"""Out-of-fold predictions: reading the tables, scoring ensembles on them, and selecting one."""
