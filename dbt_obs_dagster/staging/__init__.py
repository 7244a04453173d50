"""Builds chosen nodes into a scratch schema, while all else resolves to production."""
