"""The report: what fits in it, the shape of its data, and its page."""
