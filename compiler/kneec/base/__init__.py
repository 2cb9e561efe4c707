"""What every layer needs: errors, files, git, text, and YAML that remembers its line numbers."""
