"""Error and wall time of the default model, Chemprop and a random forest."""
