"""Errors for input that cannot be used."""


class MoleculeError(ValueError):
    """A molecule cannot be used. The message gives the cause; callers add the row."""


class ReadError(ValueError):
    """A file cannot be read as a whole. The message names the place and the cause."""
