"""What last happened to each node, folded from the attempts.

The types are stored in the archive, so only add fields to them, each with a default.
"""
