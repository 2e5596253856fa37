"""Trains the ready reader again: `python -m launch.ready_reader WORKDIR`."""
