"""Writes a project's report, a self-contained HTML page of charts and tables."""
