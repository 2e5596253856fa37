"""Measurements of speed and quality. Run each as `python -m benchmarks.NAME`."""
