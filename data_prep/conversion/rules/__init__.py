"""Questions made from a parse by rules, with no checkpoint."""
