"""From a tokenised passage to arrays: pieces, windows, packing and rows."""
