"""Mentions, antecedents and clusters."""
