"""Ways to word a question about an anaphor. Each turns pairs into questions, or reasons to skip them."""
