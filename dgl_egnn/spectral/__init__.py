"""Penalties on the spectral norms of a model's weights, for any training loop."""

from dgl_egnn.spectral._penalties import SpecAvg, SpectralRegularizer

__all__ = ["SpecAvg", "SpectralRegularizer"]
