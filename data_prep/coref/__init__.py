"""Coreference corpora: one document type, and one module a format."""
