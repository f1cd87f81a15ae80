"""Whole jobs on files, which the commands call. Private."""
