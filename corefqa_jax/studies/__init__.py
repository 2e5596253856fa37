"""Work that takes many runs."""
