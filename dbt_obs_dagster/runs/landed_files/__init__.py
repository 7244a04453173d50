"""Finds the files that land for a source, and loads them into its table."""
