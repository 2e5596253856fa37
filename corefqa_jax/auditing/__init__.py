"""The audit of a QA set for shortcuts."""
