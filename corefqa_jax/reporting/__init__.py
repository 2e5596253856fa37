"""Results of many runs, as tables and as one page. Nothing here imports JAX."""
