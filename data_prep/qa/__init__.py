"""QA files: one module a layout, and the checks that all of them share."""
