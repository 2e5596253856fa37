"""Questions made by a sequence-to-sequence model, and the training of such a model."""
