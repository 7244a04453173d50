"""The monitors' own queries, at the end of an attempt."""
