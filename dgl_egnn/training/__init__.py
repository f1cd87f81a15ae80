"""Fitting networks: losses, the optimizer, the loop and its checkpoints. Private."""
