"""One self-contained HTML page of figures about a project."""
