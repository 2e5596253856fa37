"""The shell around the core that training and inference share: devices, weights, tokens and folders."""
