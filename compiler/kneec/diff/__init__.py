"""Compares two specs. `sides` reads them, `compare` builds the `Diff`, and `views` formats it."""
