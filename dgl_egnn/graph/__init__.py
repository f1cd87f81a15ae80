"""Edges, neighbour lists, packed data sets and batches. Private."""
