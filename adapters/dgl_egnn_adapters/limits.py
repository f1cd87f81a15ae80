"""Sizes past which input is refused by name, all well above real use."""

MAX_ATOMS = 10_000
"""Atoms in one molecule or cell."""

MAX_EMBED_ATOMS = 500
"""Atoms, hydrogens included, in one fragment whose coordinates must be generated."""

MAX_EDGES = 2_000_000
"""Directed edges in one molecule's graph."""

MAX_LINE_LENGTH = 1_000_000
"""Characters in one line of a file."""

MAX_RECORD_SIZE = 16_000_000
"""Characters in one record of a file, after decompression."""
