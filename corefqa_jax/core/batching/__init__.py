"""From a tokenised passage to arrays: tokens, windows, packing and rows."""
