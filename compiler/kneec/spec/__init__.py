"""Loads and checks the YAML files that users write, and turns them into a Plan."""
