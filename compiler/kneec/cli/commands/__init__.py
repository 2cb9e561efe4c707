"""The subcommands. Each file defines one, as a click command named `command`."""
