"""Coreference corpora: one document type, one module a format, and the pairs that become questions."""
