"""From the YAML that users type to the Plan."""
