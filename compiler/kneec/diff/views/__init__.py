"""A Diff as text, as a pull-request comment and as JSON."""
