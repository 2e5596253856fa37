"""corefqa beside transformers on PyTorch, on the same work."""
