"""Model files and checkpoints. Private."""
