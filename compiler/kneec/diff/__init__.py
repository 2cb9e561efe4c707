"""What changed between two specs: `sides` reads them, `compare` makes the `Diff`, and `views` show it."""
