"""What there is to measure on a GPU, and of its step without one."""
