"""One file for each training setup, over `base`."""
