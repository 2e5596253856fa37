"""From a user's bytes to objects: JSON, JSON Lines, Parquet and tables."""
