"""What lies on disk: pretrained weights, tokenizers, checkpoints, locks, the run folder and the stage cache."""
