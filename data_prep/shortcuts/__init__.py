"""The text side of the audit: sentences and entities, similarity, and altered training sets."""
