"""The test of the paper's claim at the size `medium`, and what is kept of its runs."""
