"""Starting runs: on several hosts, and those that make the shipped models."""
