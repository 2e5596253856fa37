"""The `corefqa` command. Its modules import their work only when a command runs, so that it starts quickly."""
