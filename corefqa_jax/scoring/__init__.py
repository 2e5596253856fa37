"""Metrics and their intervals. Nothing here imports JAX."""
